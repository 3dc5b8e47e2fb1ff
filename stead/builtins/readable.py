"""HTML as text."""

import re
from contextlib import suppress
from urllib.parse import urljoin

import lxml.etree  # type: ignore[import-untyped]
import lxml.html  # type: ignore[import-untyped]
from inscriptis.html_engine import Inscriptis  # type: ignore[import-untyped]
from inscriptis.model.config import ParserConfig  # type: ignore[import-untyped]

_UNREAD = ("script", "style", "template", "svg", "iframe")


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
    lines = "\n".join(line.rstrip() for line in f"{title}\n\n{text}".splitlines())
    return re.sub(r"\n{3,}", "\n\n", lines).strip()
