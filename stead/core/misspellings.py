"""Reads what a model has misspelled in a call, where it can mean only one thing. The rest is left to be refused."""

import ast
import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from decimal import Decimal
from typing import Any
from urllib.parse import unquote

from stead.core.text import json_problem

Schema = Mapping[str, Any]

_NAMESPACE = re.compile(r"\A(functions?|tools?|default_api)[.:/]")
_CONTROL_TOKEN = re.compile(r"<\|.*|\(\)\Z", re.DOTALL)
_WRAPPERS = ("arguments", "args", "parameters", "params", "input", "properties", "kwargs")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?")
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_JSON_TYPES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}
_LONGEST_PYTHON_LITERAL = 20_000


def tool_name(asked: str, offered: Collection[str]) -> str:
    """The tool that a name stands for, such as `refund` for `functions.Refund`. A name that is merely close is kept."""
    if asked in offered:
        return asked
    bare = _CONTROL_TOKEN.sub("", _NAMESPACE.sub("", asked.strip()))
    if bare in offered:
        return bare
    return _only_match(bare, offered, _without_style) or asked


def arguments(schema: Schema, given: dict[str, Any], is_unknown: Callable[[Any], bool] | None = None) -> dict[str, Any]:
    """Copy arguments with their misspellings put right. `is_unknown` picks values that are yet to be filled in."""
    if json_problem(given):
        return given
    reader = _Reader(schema, is_unknown)
    mended: dict[str, Any] = reader.read([schema], reader.unwrapped(given))
    return mended


def _without_style(name: str) -> str:
    """What `order_id`, `orderId` and `Order-ID` have in common."""
    return re.sub(r"[\s_.-]", "", name).casefold()


def _only_match(word: str, known: Iterable[str], normalize: Callable[[str], str]) -> str | None:
    wanted = normalize(word)
    matches = {each for each in known if normalize(each) == wanted}
    if len(matches) == 1:
        return matches.pop()
    return None


class _Reader:
    """Walks a value beside its schema. A union is read as all its branches at once, so that none is guessed at."""

    def __init__(self, root: Schema, is_unknown: Callable[[Any], bool] | None) -> None:
        self._root = root
        self._is_unknown = is_unknown
        self._known: dict[int, list[Schema]] = {}

    def unwrapped(self, given: dict[str, Any]) -> dict[str, Any]:
        """Take arguments out of an envelope, as in `{"arguments": {...}}`."""
        if len(given) != 1:
            return given
        ((name, inner),) = given.items()
        if isinstance(inner, str):
            inner = _decoded(inner)
        declared = _properties(self._shapes(self._root))
        if name in _WRAPPERS and name not in declared and isinstance(inner, dict):
            return inner
        return given

    def read(self, schemas: list[Any], value: Any) -> Any:
        shapes = [shape for schema in schemas for shape in self._shapes(schema)]
        types = _types(shapes)
        if not types:
            return value
        if isinstance(value, str):
            value = _read_text(value, shapes, types)
        if self._is_unknown and self._is_unknown(value):
            return value
        if isinstance(value, dict) and "object" in types:
            return self._read_object([shape for shape in shapes if "object" in _types([shape])], value)
        if isinstance(value, list) and "array" in types:
            arrays = [shape for shape in shapes if "array" in _types([shape])]
            return [self.read([_item(array, index) for array in arrays], item) for index, item in enumerate(value)]
        return value

    def _read_object(self, shapes: list[Schema], given: dict[str, Any]) -> dict[str, Any]:
        declared = _properties(shapes)
        required = {name for shape in shapes for name in shape.get("required", ())}
        others = [shape.get("additionalProperties", True) for shape in shapes]
        # Where any name is allowed, an unknown one may be meant as it is.
        is_closed = all(other is False for other in others)
        renames = _renames(given, declared.keys(), declared.keys() if is_closed else required)
        mended = {}
        for key, value in given.items():
            name = renames.get(key, key)
            schemas = declared.get(name, others)
            types = _types([shape for schema in schemas for shape in self._shapes(schema)])
            is_optional = name in declared and name not in required
            if value is None and is_optional and types and "null" not in types:
                continue
            mended[name] = self.read(schemas, value)
        return mended

    def _shapes(self, schema: Any) -> list[Schema]:
        """The schemas that say what type a value may have, behind any references and unions. `{}` takes any value."""
        if not isinstance(schema, dict):
            return [{}] if schema else []
        if id(schema) not in self._known:
            self._known[id(schema)] = [{}]  # What a reference to itself finds.
            self._known[id(schema)] = self._find_shapes(schema)
        return self._known[id(schema)]

    def _find_shapes(self, schema: Schema) -> list[Schema]:
        branches = [branch for key in ("anyOf", "oneOf", "allOf") for branch in schema.get(key, ())]
        if "$ref" in schema:
            branches.append(_target(self._root, schema["$ref"]))
        found = list({id(shape): shape for branch in branches for shape in self._shapes(branch)}.values())
        typed = [shape for shape in found if _types([shape])]
        if _types([schema]):
            return [schema, *typed]
        if not found or len(typed) < len(found):
            return [{}]
        return typed


def _target(root: Schema, reference: str) -> Any:
    if not reference.startswith("#"):
        return True
    target: Any = root
    for step in unquote(reference).split("/")[1:]:
        try:
            key = int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")
            target = target[key]
        except (LookupError, TypeError, ValueError):
            return True
    return target


def _types(shapes: list[Schema]) -> set[str]:
    """The JSON types that some shape takes. Empty if one of them takes any."""
    types: set[str] = set()
    for shape in shapes:
        if isinstance(shape.get("type"), str):
            types.add(shape["type"])
        elif "type" in shape:
            types.update(shape["type"])
        elif choices := _choices(shape):
            types.update(_JSON_TYPES[type(choice)] for choice in choices)
        elif "properties" in shape:
            types.add("object")
        else:
            return set()
    return types


def _choices(shape: Schema) -> list[Any]:
    if "const" in shape:
        return [shape["const"]]
    return list(shape.get("enum", ()))


def _properties(shapes: list[Schema]) -> dict[str, list[Any]]:
    declared: dict[str, list[Any]] = {}
    for shape in shapes:
        for name, schema in shape.get("properties", {}).items():
            declared.setdefault(name, []).append(schema)
    return declared


def _item(array: Schema, index: int) -> Any:
    leading = array.get("prefixItems", [])
    rest = array.get("items", True)
    if isinstance(rest, list):  # A tuple, as draft 7 writes it.
        leading = rest
        rest = array.get("additionalItems", True)
    return leading[index] if index < len(leading) else rest


def _renames(given: Collection[str], declared: Collection[str], wanted: Collection[str]) -> dict[str, str]:
    """Pair each unknown name with the missing one that differs from it only in style, if there is just one of each."""
    unknown = _by_style(name for name in given if name not in declared)
    if not unknown:
        return {}
    renames = {}
    for style, names in _by_style(declared).items():
        spellings = unknown.get(style, [])
        if len(names) == len(spellings) == 1 and names[0] in wanted and names[0] not in given:
            renames[spellings[0]] = names[0]
    return renames


def _by_style(names: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(_without_style(name), []).append(name)
    return groups


def _read_text(text: str, shapes: list[Schema], types: set[str]) -> Any:
    if "string" in types:
        return _read_choice(text, [shape for shape in shapes if "string" in _types([shape])])
    value = _decoded(text)
    kind = _JSON_TYPES.get(type(value))
    is_whole = isinstance(value, float) and value.is_integer()
    if kind in types or (kind == "integer" and "number" in types) or (is_whole and "integer" in types):
        return value
    return text


def _read_choice(text: str, shapes: list[Schema]) -> str:
    """Put right the case of an enumeration's value."""
    if not all(map(_choices, shapes)):
        return text
    choices = [choice for shape in shapes for choice in _choices(shape) if isinstance(choice, str)]
    if text in choices:
        return text
    return _only_match(text.strip(), choices, str.casefold) or text


def _decoded(text: str) -> Any:
    """The value that a text spells, or else the text."""
    bare = text.strip()
    if bare.casefold() in _WORDS:
        return _WORDS[bare.casefold()]
    if _NUMBER.fullmatch(bare):
        number = json.loads(bare)
        # In much of the world, "1.200" is twelve hundred.
        is_clear = Decimal(repr(number)) == Decimal(bare) and not _THOUSANDS.fullmatch(bare)
        return number if is_clear else text
    if bare.startswith(("[", "{")):
        try:
            value = _structure(bare)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return text
        if not json_problem(value):
            return value
    return text


def _structure(text: str) -> Any:
    """Parse a list or an object, written as JSON or as Python prints it."""
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError:
        if len(text) > _LONGEST_PYTHON_LITERAL:
            raise
        value = ast.literal_eval(text.replace("\\", "?"))
        # Only what reads back the same is sure to have lost nothing, such as a key that came twice.
        if repr(value).replace(" ", "") != text.replace(" ", "") or json.loads(json.dumps(value)) != value:
            raise
        return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("A key comes twice")
    return fields
