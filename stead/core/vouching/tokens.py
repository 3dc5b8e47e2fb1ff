"""Whole tokens, and which of them are links or addresses."""

import re
import string
from functools import cached_property
from itertools import product

from stead.core.vouching import markup, spellings

# A comma between digits is part of a number. From its first / ? or # on, a link runs to the next space.
_SEPARATORS = ',;"<>()\\[\\]\u201c\u201d\u00ab\u00bb\uff0c\uff1b\uff08\uff09\u3001'
_TOKEN = re.compile(rf"(?:[^\s{_SEPARATORS}/?#]++|(?<=\d),(?=\d))++(?:[/?#]\S*+)?|[/?#]\S*+", re.ASCII)
_OPENING = "'`*{\u2018"
_CLOSING = "'`*}\u2019\u201d\")]>.,;:!?\u3002"

_FILE_ENDINGS = "csv|docx?|gif|html?|ics|jpe?g|json|pdf|png|pptx?|svg|toml|txt|xlsx?|xml|ya?ml"
"""None is a top-level domain, as zip, md and py are."""
_SCHEMES = (
    "https?|hxxps?|ftps?|wss?|file|smb|mailto|tel|sms|data|javascript|vbscript|blob"
    "|sips?|xmpp|skype|callto|facetime|magnet|bitcoin|ethereum|intent|ms-[a-z-]{1,30}"
)
_LINK = re.compile(
    rf"""[/\\]{{2}}\S | \b(?:{_SCHEMES}):\S
    | \S@[\w\[] | (?:\w|[^\x00-\x7f\s])\.(?!(?:{_FILE_ENDINGS})(?![\w/-]|\.\w))(?:[^\W\d_]{{2}}|[^\x00-\x7f\W])
    | \b(?:0x[0-9a-f]{{1,8}}|\d{{1,4}})(?:\.(?:0x[0-9a-f]{{1,8}}|\d{{1,4}})){{3}}\b
    | \[[0-9a-f]{{0,4}}:[0-9a-f]{{0,4}}:""",
    re.IGNORECASE | re.VERBOSE,
)
_CHECKED = "checkedlink"
"""Stands in for a link that has been looked at, so that what is written round it can be."""
_DISGUISE = re.compile(
    rf"""[(\[{{<]\s*+(?:\.|dot|@|at)\s*+[)\]}}>] | [^\W_][\s_-]++dot[\s_-]++[^\W_]
    | \w\s++\.\s*+[^\W\d_]{{2}} | \w\s*+@\s*+{_CHECKED} | {_CHECKED}\s*+@
    | \w\s++\.\s++\w | \w\.\s++(?-i:com|net|org)\b | \b(?:href|src|srcset|action)\s*+=
    | \]\((?!{_CHECKED}\)) | <[a-z][a-z0-9+.-]{{1,31}}:[^\s<>]++> | [a-z0-9]-?{_CHECKED} | {_CHECKED}-?[a-z0-9]""",
    re.IGNORECASE | re.VERBOSE,
)
_ENCODED_LINK = re.compile(r"://|[a-z0-9]{3}\.[a-z]{2}")
"""Stricter, since ordinary words and numbers decode to short runs of anything."""
_ADDRESS = re.compile(r"(?:[a-z][a-z0-9+.-]{0,30}://)?(?:[^/?#]*@)?(?P<host>[^/?#]*)", re.IGNORECASE)
_INNER_HOST = re.compile(r"(?:[=?#@]|//)([\w-]++(?:\.[\w-]++)++)(?![+@])")
_MOST_LABELS = 6
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def tokens(text: str) -> list[str]:
    """The words of a text, without the punctuation round them."""
    return [token for found in _TOKEN.findall(text) if (token := _bare(found))]


def _bare(token: str) -> str:
    token = token.lstrip(_OPENING)
    bare = token.rstrip(_CLOSING)
    closes_its_own = bare.count("(") > bare.count(")") and token.startswith(")", len(bare))
    return f"{bare})" if closes_its_own else bare


def is_link(text: str) -> bool:
    """Whether a text holds anything like a link, a host's name or an address."""
    return bool(_LINK.search(text))


def host_of(link: str) -> str:
    found = _ADDRESS.match(link)
    assert found
    return re.sub(r":\d{0,5}$", "", found["host"]).translate(_ASCII_LOWER).removeprefix("www.")


def hosts_in(link: str) -> list[str]:
    """A link's own host, and any that it may pass a reader on to."""
    inner = [host_of(name) for name in _INNER_HOST.findall(spellings.plain(link)) if is_link(name)]
    return list(dict.fromkeys([host_of(link), *inner]))


def domains_of(host: str) -> list[str]:
    """A host, and the domains above it, whose owners control it too."""
    labels = host.split(".")
    return [host, *(".".join(labels[start:]) for start in range(max(1, len(labels) - _MOST_LABELS), len(labels) - 1))]


def folded(token: str) -> str:
    """A link or an address with its host and mailbox in lower case. Case matters in a path, and in any other value."""
    found = _ADDRESS.match(token)
    if not (found and is_link(token)):
        return token
    return found[0].translate(_ASCII_LOWER) + token[found.end() :]


def links_in(text: str) -> tuple[list[str], str | None]:
    """The plainly written links and addresses in a text, and an excerpt of the first that is disguised, if any is."""
    links = []

    def set_aside(found: re.Match[str]) -> str:
        token = _bare(found[0])
        if not is_link(token):
            return found[0]
        links.append(token)
        return found[0].replace(token, _CHECKED, 1)

    rest = _TOKEN.sub(set_aside, text)
    # Chinese and Japanese end a sentence with a full stop that browsers also take for a dot.
    rest = spellings.plain(re.sub("\u3002(?![A-Za-z\uff21-\uff5a])", " ", rest))
    readings = dict.fromkeys([rest, markup.as_shown(rest), markup.with_attributes_joined(rest)])
    for pattern, spelling in (*product((_LINK, _DISGUISE), readings), (_ENCODED_LINK, spellings.decoded(rest))):
        if found := pattern.search(spelling):
            return links, _excerpt(spelling, *found.span())
    if (at := spellings.first_escape(rest)) is not None:
        return links, _excerpt(rest, at, at)
    return links, None


def _excerpt(text: str, start: int, end: int) -> str:
    return text[max(0, start - 20) : end + 20].replace(_CHECKED, "…").strip()


class TrustedText:
    """Texts in which values are looked for."""

    def __init__(self, texts: list[str]) -> None:
        self._texts = texts

    @cached_property
    def _tokens(self) -> str:
        return "\n".join(f" {' '.join(map(folded, tokens(text)))} " for text in self._texts)

    @cached_property
    def hosts(self) -> set[str]:
        return {domain for token in self._tokens.split() if is_link(token) for domain in domains_of(host_of(token))}

    def holds(self, value: str) -> bool:
        """Whether the value is a whole token, or a name of several words that are."""
        if re.search(r"[,;|\n\r\t]", value):
            return False  # It may be a list, which the tool would split.
        words = tokens(value)
        if words == [value]:
            return any(f" {form} " in self._tokens for form in _forms(value))
        if not words or is_link(value):
            return False
        if value in self._texts:
            return True
        is_trimmed = value.startswith(words[0]) and value.endswith(words[-1])
        return is_trimmed and f" {' '.join(words)} " in self._tokens and any(value in text for text in self._texts)


def _forms(value: str) -> list[str]:
    """The tokens that stand for a value. People write #1234 and @ann, and leave https:// off before www."""
    if not is_link(value):
        return [value, f"#{value}", f"@{value}"]
    return [folded(value), re.sub(r"^https?://(?=www\.)", "", folded(value))]
