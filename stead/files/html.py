"""HTML as text."""

import codecs
import re
from contextlib import suppress
from urllib.parse import urljoin

import lxml.etree  # type: ignore[import-untyped]
import lxml.html  # type: ignore[import-untyped]
from inscriptis.html_engine import Inscriptis  # type: ignore[import-untyped]
from inscriptis.model.config import ParserConfig  # type: ignore[import-untyped]

from stead.core.decoding import decode_unlabelled
from stead.files.file import UnreadableFile

_MOST_TAGS = 500_000
_UNREAD = ("script", "style", "template", "svg", "iframe")
_UNFINISHED_UTF8 = re.compile(rb"(?:[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})\Z")


def of_file(html: str) -> str:
    """As `readable`, for a page whose size no toolset has limited. Raises `UnreadableFile`."""
    if html.count("<") > _MOST_TAGS:
        raise UnreadableFile(f"it has more than {_MOST_TAGS:,} HTML tags, which is the limit")
    return readable(html)


def readable(html: str, url: str | None = None) -> str:
    """Turn a page into plain text. With `url`, links are kept, and made absolute."""
    try:
        parser = lxml.html.HTMLParser(encoding="utf-8")
        page = lxml.html.document_fromstring(html.encode(errors="replace"), parser=parser)
    except lxml.etree.ParserError:  # It has no elements.
        return ""
    title = " ".join((page.findtext("head/title") or "").split())
    lxml.etree.strip_elements(page, *_UNREAD, with_tail=False)
    for element in page.iter(lxml.etree.Element):
        # Inscriptis lays out margins, lists and tables with padding, which lets a small page ask for gigabytes.
        target = element.get("href", "") if element.tag == "a" else ""
        hidden = "hidden" in element.attrib or re.search(r"display\s*:\s*none", element.get("style", ""))
        element.attrib.clear()
        if hidden:
            element.set("style", "display:none")
        if url and target and not target.startswith(("#", "javascript:", "data:")):
            with suppress(ValueError):
                element.set("href", urljoin(url[:500], target))
        if element.tag in ("td", "th"):
            element.tag = "span"
            if element.getnext() is not None:
                element.tail = " | "
        elif element.tag in ("table", "tr"):
            element.tag = "div"
    text = Inscriptis(page, ParserConfig(display_links=bool(url))).get_text()
    if any(error.type_name == "ERR_RESOURCE_LIMIT" for error in parser.error_log):
        text += "\n[The rest of the page cannot be read: it is nested too deeply, or too large.]"
    lines = "\n".join(line.rstrip() for line in f"{title}\n\n{text}".splitlines())
    return re.sub(r"\n{3,}", "\n\n", lines).strip()


def decode(content: bytes, charset: str | None = None, *, cut: bool = False) -> str:
    """Read a page as a browser does: by its byte order mark, else by `charset`, else by its own declaration.

    Bytes that do not fit such a label are replaced, since pages often have a few. `cut` says that the content is only
    the start of the page.
    """
    from bs4.dammit import EncodingDetector  # Slow to import, and only some agents read pages.

    body, marked = EncodingDetector.strip_byte_order_mark(content)
    declared = EncodingDetector.find_declared_encoding(body[:2000], is_html=True)
    for label in filter(None, [marked, charset, declared]):
        try:
            codec = codecs.lookup(label).name
            if codec in ("iso8859-1", "ascii"):  # On the web, both mean Windows-1252.
                codec = "cp1252"
            if codec not in ("punycode", "idna"):  # Not charsets, and very slow.
                return body.decode(codec, errors="replace")
        except (LookupError, ValueError):
            continue
    if cut:  # Half a character at the end would make the whole page invalid as UTF-8.
        content = content[:-3] + _UNFINISHED_UTF8.sub(b"", content[-3:])
    return decode_unlabelled(content)
