"""A Word document as text: its body, and then its headers, footers, notes and comments."""

import io
from collections.abc import Iterator
from typing import Any

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import qn

from stead.files.deadline import Deadline

_BESIDE_THE_BODY = ("header", "footer", "footnotes", "endnotes", "comments")
_MARKS = {
    qn("w:tab"): "\t",
    qn("w:br"): "\n",
    qn("w:cr"): "\n",
    qn("w:noBreakHyphen"): "-",
    qn("pic:pic"): "[A picture, which is not shown.]",
}
_UNREAD = {
    qn("w:del"),
    qn("w:moveFrom"),
    qn("w:tabs"),
    "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback",  # A second copy of a text box.
}
_TEXTS = (qn("w:t"), qn("m:t"))
_PARAGRAPH = qn("w:p")
_LIST_ITEM = qn("w:numPr")
_ROW = qn("w:tr")
_CELL = qn("w:tc")


def text_of(data: bytes, deadline: Deadline) -> str:
    """Tracked changes are read as accepted."""
    document = docx.Document(io.BytesIO(data))
    parts = [_text(document.element.body, deadline).strip()]
    for relation in document.part.rels.values():
        kind = relation.reltype.rpartition("/")[2]
        if kind in _BESIDE_THE_BODY and (text := _text(parse_xml(relation.target_part.blob), deadline).strip()):
            parts.append(f"[{kind.capitalize()}]\n{text}")
    return "\n\n".join(dict.fromkeys(parts))


def _text(element: Any, deadline: Deadline) -> str:
    """python-docx's own `text` leaves out insertions, form fields and text boxes, so this walks its tree."""
    tag = element.tag
    if tag in _TEXTS:
        return str(element.text or "")
    if tag in _MARKS:
        return _MARKS[tag]
    if tag in _UNREAD:
        return ""
    if tag == _LIST_ITEM:
        return "- "
    inner = "".join(_children(element, deadline))
    if tag == _PARAGRAPH:
        deadline.check()
        return f"{inner}\n"
    if tag == _CELL:
        return " ".join(inner.split()) + " | "
    if tag == _ROW:
        return inner.removesuffix(" | ") + "\n"
    return inner


def _children(element: Any, deadline: Deadline) -> Iterator[str]:
    return (_text(child, deadline) for child in element)
