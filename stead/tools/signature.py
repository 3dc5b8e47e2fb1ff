"""A function's annotations and docstring, read as a tool's schema."""

import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any

import docstring_parser
from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from stead.core.errors import DefinitionError
from stead.core.text import dumps
from stead.tools.context import Context


class _Closed(GenerateJsonSchema):
    """Closes every object with declared fields, and leaves out titles, which only repeat names."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def decimal_schema(self, schema: Any) -> JsonSchemaValue:
        """The API checks a reviewer's edit by the schema alone, so it must say which strings are amounts."""
        made = super().decimal_schema(schema)
        signed = "" if schema.get("gt", schema.get("ge", -1)) >= 0 else "-?"
        for branch in made.get("anyOf", ()):
            if branch.get("type") == "string":
                branch["pattern"] = rf"^{signed}[0-9]+(\.[0-9]+)?$"
        return made

    def _named_required_fields_schema(self, named_required_fields: Any) -> JsonSchemaValue:
        return {**super()._named_required_fields_schema(named_required_fields), "additionalProperties": False}


class Signature:
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function = function
        try:
            hints = typing.get_type_hints(function, include_extras=True)
        except NameError as error:
            raise DefinitionError(f"Tool {name}: an annotation cannot be resolved ({error}).") from error
        docstring = docstring_parser.parse(inspect.getdoc(function) or "")
        notes = {parameter.arg_name: parameter.description for parameter in docstring.params}
        self.description = "\n\n".join(filter(None, [docstring.short_description, docstring.long_description]))
        self.context_parameter: str | None = None
        self._returns = hints.get("return")

        fields: dict[str, Any] = {}
        for position, parameter in enumerate(inspect.signature(function).parameters.values()):
            if _is_context(hints.get(parameter.name)) or (parameter.name == "ctx" and "ctx" not in hints):
                self.context_parameter = parameter.name
            elif parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise DefinitionError(f"Tool {name}: `{parameter}` must be an ordinary named parameter.")
            elif parameter.name not in hints:
                raise DefinitionError(f"Tool {name}: give the parameter `{parameter.name}` a type annotation.")
            else:
                # Aliases let a parameter be called `schema`, `json` or `_id`, which pydantic keeps for itself.
                options: dict[str, Any] = {"description": notes[parameter.name]} if notes.get(parameter.name) else {}
                annotation = Annotated[hints[parameter.name], Field(alias=parameter.name, **options)]  # type: ignore[valid-type, name-defined]
                fields[f"p{position}"] = (
                    annotation,
                    ... if parameter.default is parameter.empty else parameter.default,
                )
        try:
            self._model = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
            self.schema = self._model.model_json_schema(schema_generator=_Closed)
        except PydanticUserError as error:
            cause = str(error).split(". ")[0]
            raise DefinitionError(f"Tool {name}: a parameter's type has no JSON form. {cause}.") from error
        self.schema.pop("title", None)

    def parse(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the function's own types, defaults included. Raises `ValidationError`."""
        parsed = self._model.model_validate_json(dumps(arguments))
        return {str(field.alias): getattr(parsed, name) for name, field in self._model.model_fields.items()}

    def revive(self, result: Any) -> Any:
        """A stored result as the function's return type, when it still fits."""
        try:
            return TypeAdapter(self._returns).validate_json(dumps(result)) if self._returns else result
        except (ValueError, PydanticUserError):
            return result

    def call(self, ctx: Context, arguments: dict[str, Any]) -> Any:
        context = {self.context_parameter: ctx} if self.context_parameter else {}
        return self._function(**context, **arguments)


def _is_context(hint: Any) -> bool:
    """Also `Context | None` and the like. As an argument, it would let the model name its own tenant and approval."""
    return hint is Context or any(map(_is_context, typing.get_args(hint)))
