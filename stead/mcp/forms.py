"""A server's form as a question in words, and a person's words as the form's answer."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from stead.core.errors import DefinitionError
from stead.core.schema import complaints, schema_problem
from stead.core.text import clean, clip
from stead.mcp import schemas

MAX_FIELDS = 30
_MAX_ITEMS = 1000
_YES = ("yes", "y", "true", "ok", "confirm", "accept")
_NO = ("no", "n", "false")
_DECLINE = "decline"
_KINDS = {"boolean": "yes or no", "integer": "a whole number", "number": "a number", "array": "a list, between commas"}


class BadAnswer(Exception):
    """Says why an answer does not fit the form."""


@dataclass(frozen=True)
class Form:
    message: str
    schema: dict[str, Any]

    @classmethod
    def of(cls, request: Any) -> "Form | None":
        """None for any other request for input, such as for sampling, for roots or to open a URL."""
        match request:
            case {"method": "elicitation/create", "params": {"message": str(), "requestedSchema": dict()} as params}:
                with suppress(DefinitionError, RecursionError):
                    form = cls(params["message"], schemas.reduced(params["requestedSchema"], str, prose=True))
                    if schema_problem(form.schema) or len(form.fields) > MAX_FIELDS:
                        return None
                    if all(isinstance(shape, dict) for shape in form.fields.values()):
                        return form
        return None

    @property
    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = self.schema.get("properties", {})
        return fields

    def question(self, server: str, problem: str | None = None) -> str:
        """The words that are the server's stand after its name, so that nobody takes them for the agent's."""
        lines = [f"{server} asks: {clip(self.message, 2000)}", ""]
        if problem:
            lines.insert(0, f"That answer did not fit: {problem}\n")
        lines += [f"- {clip(self._describe(name), 400)}" for name in self.fields]
        if not self.fields:
            lines.append("Answer yes or no.")
        elif len(self.fields) == 1:
            lines.append(f'\nAnswer with the value, or "{_DECLINE}".')
        else:
            lines.append(f'\nAnswer with a line of "name: value" for each, or "{_DECLINE}".')
        return clean("\n".join(lines))

    def response(self, answer: str) -> dict[str, Any]:
        """What the server is sent for a person's answer. Raises `BadAnswer`."""
        word = _word(answer)
        if word == _DECLINE or (not self.fields and word in _NO):
            return {"action": "decline"}
        if not self.fields and word not in (*_YES, "{}"):
            raise BadAnswer("it is neither yes nor no.")
        content = {name: shape["default"] for name, shape in self.fields.items() if "default" in shape}
        if self.fields:
            content |= self._values(answer.strip())
        if not all(map(_is_plain, content.values())):
            raise BadAnswer("a value is a text, a number, yes or no, or a list of texts.")
        if problem := complaints(self.schema, content):
            raise BadAnswer(problem)
        return {"action": "accept", "content": content}

    def _values(self, answer: str) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            given = json.loads(answer)
            if isinstance(given, dict) and given.keys() <= self.fields.keys():
                return given
        names = {name.casefold(): name for name in self.fields}
        values = {}
        for line in filter(str.strip, answer.splitlines()):
            label, colon, text = line.partition(":")
            if colon and (name := names.get(label.strip().removeprefix("- ").casefold())):
                values[name] = _typed(self.fields[name], text.strip())
            elif len(self.fields) == 1:
                return {name: _typed(shape, answer) for name, shape in self.fields.items()}
            else:
                raise BadAnswer(f"{clip(line, 80)!r} does not start with a field's name and a colon.")
        return values

    def _describe(self, name: str) -> str:
        shape = self.fields[name]
        notes = [_KINDS.get(str(shape.get("type")))]
        if choices := _choices(shape):
            notes.append("one of " + ", ".join(choices))
        if "default" in shape:
            notes.append(f"by default {shape['default']}")
        elif name not in self.schema.get("required", ()):
            notes.append("optional")
        words = name
        if told := "; ".join(filter(None, notes)):
            words += f" ({told})"
        if about := shape.get("description"):
            words += f": {about}"
        return words


def _choices(shape: dict[str, Any]) -> dict[str, Any]:
    """A field's values, by what a person is shown for each."""
    if isinstance(shape.get("items"), dict):
        shape = shape["items"]
    choices = {str(value): value for value in shape.get("enum", ())}
    for option in (*shape.get("oneOf", ()), *shape.get("anyOf", ())):
        if isinstance(option, dict) and "const" in option:
            choices[str(option.get("title", option["const"]))] = option["const"]
    return choices


def _typed(shape: dict[str, Any], text: str) -> Any:
    """A text as the field's type. One that does not convert stays a text, for the schema to name."""
    if shape.get("type") == "array":
        return [_chosen(shape, item.strip()) for item in text.split(",") if item.strip()]
    if shape.get("type") == "boolean" and _word(text) in (*_YES, *_NO):
        return _word(text) in _YES
    if shape.get("type") in ("integer", "number") and re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]{1,18})?", text):
        return float(text) if "." in text else int(text)
    return _chosen(shape, text)


def _chosen(shape: dict[str, Any], text: str) -> Any:
    choices = _choices(shape)
    by_any_case = {shown.casefold(): value for shown, value in choices.items()}
    return choices.get(text, by_any_case.get(text.casefold(), text))


def _is_plain(value: Any) -> bool:
    if isinstance(value, list):
        return len(value) <= _MAX_ITEMS and all(isinstance(item, str) for item in value)
    return not isinstance(value, dict)


def _word(text: str) -> str:
    return text.strip().rstrip(".!").casefold()
