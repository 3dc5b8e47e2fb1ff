"""Splits a docstring into what it says of each parameter, and all the rest."""

import re
from dataclasses import dataclass

import docstring_parser
from docstring_parser import DocstringStyle

_INDENTED = r"(?:\n+[ \t]+.*)"
_SECTIONS = {
    DocstringStyle.GOOGLE: rf"^(?:Args|Arguments|Parameters|Params):[ \t]*{_INDENTED}+",
    DocstringStyle.NUMPYDOC: r"^(?:Parameters|Other Parameters|Params|Arguments|Args)\n-{3,}(?:\n(?!.+\n-{3,}).*)*",
    DocstringStyle.REST: rf"^:(?:param|parameter|arg|argument|key|keyword|type) .*{_INDENTED}*",
    DocstringStyle.EPYDOC: rf"^@(?:param|keyword) .*{_INDENTED}*",
}


@dataclass(frozen=True)
class Docstring:
    description: str
    """Every section but that of the parameters, as written."""
    parameters: dict[str, str]


def parse(docstring: str) -> Docstring:
    parameters: dict[str, str] = {}
    rest = docstring
    for style, pattern in _SECTIONS.items():
        sections = re.findall(pattern, rest, flags=re.MULTILINE)
        if described := _described("\n".join(sections), style):
            parameters |= described
            rest = re.sub(pattern + r"\n*", "", rest, flags=re.MULTILINE)
    first_line, _, others = rest.strip().partition("\n")
    return Docstring(f"{first_line}\n\n{others.strip()}".strip(), parameters)


def _described(sections: str, style: DocstringStyle) -> dict[str, str]:
    """Each parameter's description. Empty for sections that cannot be read, which then stay in the description."""
    try:
        found = docstring_parser.parse(f"Summary.\n\n{sections}", style)
    except docstring_parser.ParseError:
        return {}
    return {parameter.arg_name: parameter.description or "" for parameter in found.params}
