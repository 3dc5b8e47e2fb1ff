"""A function's annotations and docstring, read as a tool's schema."""

import contextlib
import typing
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import to_jsonable_python

from stead.core import tool_types
from stead.core.errors import DefinitionError
from stead.core.text import dumps
from stead.tools import docstrings
from stead.tools.callables import Inspected
from stead.tools.context import Context

_BOUNDS = ("ge", "gt", "le", "lt")
# For each of pydantic's kinds of schema, the constraints that its JSON Schema leaves out.
_UNSTATED = {
    "decimal": ("max_digits", "decimal_places"),
    "date": (*_BOUNDS, "now_op"),
    "datetime": (*_BOUNDS, "now_op", "tz_constraint"),
    "time": (*_BOUNDS, "tz_constraint"),
    "timedelta": _BOUNDS,
    "url": ("allowed_schemes", "host_required"),
}


class _ModelSchemaGenerator(GenerateJsonSchema):
    """Closes every object with declared fields, and leaves out titles, which only repeat names."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def decimal_schema(self, schema: Any) -> JsonSchemaValue:
        """Say which strings are amounts, since the API checks a reviewer's edit by the schema alone."""
        json_schema = super().decimal_schema(schema)
        unsigned = schema.get("gt", schema.get("ge", -1)) >= 0
        for branch in json_schema.get("anyOf", ()):
            if branch.get("type") == "string":
                branch["pattern"] = tool_types.UNSIGNED_AMOUNT if unsigned else tool_types.AMOUNT
        return json_schema

    def _named_required_fields_schema(self, named_required_fields: Any) -> JsonSchemaValue:
        return {**super()._named_required_fields_schema(named_required_fields), "additionalProperties": False}


class _ReviewSchemaGenerator(_ModelSchemaGenerator):
    """Adds what the API needs to judge an edit as the tool will. The model is not shown this form."""

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        json_schema = super().generate_inner(schema)
        # A `format` that the author wrote on a plain string is a hint, which the tool does not enforce.
        extra = schema.get("metadata", {}).get("pydantic_js_extra")
        claims_format = callable(extra) or "format" in (extra or ())
        if claims_format or _reads_input_first(schema) or (schema["type"] == "str" and "format" in json_schema):
            return {**json_schema, tool_types.OWN_VALIDATOR: True}
        return _with_constraints(json_schema, schema)

    def url_schema(self, schema: Any) -> JsonSchemaValue:
        """Add a URL's constraints. Pydantic's URL classes come here without passing `generate_inner`."""
        return _with_constraints(super().url_schema(schema), schema)


def _with_constraints(json_schema: JsonSchemaValue, schema: Any) -> JsonSchemaValue:
    names = _UNSTATED.get(schema["type"], ())
    if constraints := {name: schema[name] for name in names if schema.get(name) is not None}:
        holder = json_schema.get("anyOf", [json_schema])[0]  # A decimal's bounds are on its first branch, the number.
        holder[tool_types.CONSTRAINTS] = to_jsonable_python(constraints)
    return json_schema


def _reads_input_first(schema: Any) -> bool:
    """Whether this is a user's validator that gets the raw value. Pydantic uses some for its own types."""
    if schema["type"] not in ("function-before", "function-wrap", "function-plain"):
        return False
    module = getattr(schema["function"]["function"], "__module__", None) or ""
    return module.partition(".")[0] != "pydantic"


class Signature:
    def __init__(self, function: Callable[..., Any], found: Inspected, name: str) -> None:
        self._function = function
        try:
            hints = {each.name: hint for each in found.parameters if (hint := found.hint(each.name)) is not None}
        except NameError as error:
            raise DefinitionError(f"Tool {name}: an annotation cannot be resolved ({error}).") from error
        docstring = docstrings.parse(found.docstring)
        self.description = docstring.description
        self.context_parameter: str | None = None
        self._returns = None
        with contextlib.suppress(NameError):  # It only serves to give hooks a stored result in its own type.
            self._returns = found.hint("return")

        fields: dict[str, Any] = {}
        for position, parameter in enumerate(found.parameters):
            if _is_context(hints.get(parameter.name)) or (parameter.name == "ctx" and "ctx" not in hints):
                self.context_parameter = parameter.name
            elif parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise DefinitionError(f"Tool {name}: `{parameter}` must be an ordinary named parameter.")
            elif parameter.name == "self" and "self" not in hints:
                raise DefinitionError(f"Tool {name}: make it from an object's method, as in tool(...)(shop.{name}).")
            elif parameter.name not in hints:
                raise DefinitionError(f"Tool {name}: give the parameter `{parameter.name}` a type annotation.")
            else:
                # Aliases let a parameter be called `schema`, `json` or `_id`, which pydantic keeps for itself.
                options: dict[str, Any] = {}
                if description := docstring.parameters.get(parameter.name):
                    options["description"] = description
                annotation = Annotated[hints[parameter.name], Field(alias=parameter.name, **options)]  # type: ignore[valid-type, name-defined]
                default = ... if parameter.default is parameter.empty else parameter.default
                fields[f"p{position}"] = (annotation, default)
        try:
            self._model = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
            self.schema = self._model.model_json_schema(schema_generator=_ModelSchemaGenerator)
        except PydanticUserError as error:
            cause = str(error).split(". ")[0]
            raise DefinitionError(f"Tool {name}: a parameter's type has no JSON form. {cause}.") from error
        self.schema.pop("title", None)
        self.review_schema: dict[str, Any] = self._model.model_json_schema(schema_generator=_ReviewSchemaGenerator)
        self.review_schema.pop("title", None)

    def parse(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Convert arguments to the function's own types, defaults included. Raises `ValidationError`."""
        parsed = self._model.model_validate_json(dumps(arguments))
        return {str(field.alias): getattr(parsed, name) for name, field in self._model.model_fields.items()}

    def revive(self, result: Any) -> Any:
        """Convert a stored result to the function's return type, when it still fits."""
        if not self._returns:
            return result
        try:
            return TypeAdapter(self._returns).validate_json(dumps(result))
        except (ValueError, PydanticUserError):
            return result

    def call(self, ctx: Context, arguments: dict[str, Any]) -> Any:
        if self.context_parameter:
            return self._function(**{self.context_parameter: ctx}, **arguments)
        return self._function(**arguments)


def _is_context(hint: Any) -> bool:
    """Whether an annotation is `Context`, or holds it as `Context | None` does.

    As an argument, a context would let the model name its own tenant and approval.
    """
    return hint is Context or any(map(_is_context, typing.get_args(hint)))
