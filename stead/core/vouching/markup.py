"""How HTML and Markdown can join the parts of a link that are written apart."""

import re

_BREAK = re.compile(
    r"</?(?:br|hr|p|div|[uod]l|li|d[dt]|t[dhr]|table|h[1-6]|blockquote|pre)(?:[\s/][^<>]*+)?>", re.IGNORECASE
)
_UNSEEN = re.compile(r"<!--(?:.*?-->|.*)|</?[a-z][^<>]*+>|[*_~`]", re.IGNORECASE | re.DOTALL)
_ATTRIBUTE = re.compile(r"""(?:=|url\()\s*+(?:"[^"]*+"|'[^']*+')""", re.IGNORECASE)


def as_shown(text: str) -> str:
    """The text without its tags and marks of emphasis."""
    return _UNSEEN.sub("", _BREAK.sub("\n", text))


def with_attributes_joined(text: str) -> str:
    """A browser drops the tabs and line breaks in an attribute's link."""
    return _ATTRIBUTE.sub(lambda found: re.sub(r"[\t\r\n]", "", found[0]), text)
