import pytest
from jsonschema import Draft202012Validator

from stead import SteadError, Tool, ToolError, tool
from stead.testing.messages.rules import check_parameters
from stead.testing.openai.rules import check_function
from stead.tools import wire
from stead.tools.bound_tool import BoundTool

STRING = {"type": "string"}
PAIR = {"type": "array", "items": [STRING, {"type": "integer"}], "additionalItems": False}


def from_schema(**schema):
    return Tool.from_schema(name="find", description="", input_schema=schema, handler=print, effect="read")


def shown(declared):
    """The schema that the model gets, once the rules of each API have passed it."""
    definition = wire.definition(declared.name, declared.description, declared.input_schema)
    check_parameters({"model": "m", "messages": [{}], "tools": [definition]}, "", counting=True)
    check_function({"name": declared.name, "parameters": definition["input_schema"]}, "")
    return definition["input_schema"]


@pytest.mark.parametrize("dialect", [{}, {"$schema": "http://json-schema.org/draft-07/schema#"}])
def test_a_tuple_of_draft_7_means_the_same_to_the_model_and_to_the_check(dialect):
    declared = from_schema(properties={"$at": PAIR, "n": {"$ref": "#/properties/$at/items/1"}}, **dialect)
    validator = Draft202012Validator(shown(declared))
    bound = BoundTool(declared)

    assert validator.is_valid({"_at": ["a", 1], "n": 2})
    assert bound.parse(bound.with_own_names({"_at": ["a", 1]})) == {"$at": ["a", 1]}
    for wrong in ({"_at": [1, "a"]}, {"_at": ["a", 1, 2]}, {"n": "a"}):
        assert not validator.is_valid(wrong)
        with pytest.raises(ToolError):
            bound.parse(bound.with_own_names(wrong))


def test_an_exclusive_bound_of_draft_4_keeps_its_meaning():
    schema = shown(from_schema(properties={"n": {"type": "number", "minimum": 0, "exclusiveMinimum": True}}))
    assert schema["properties"]["n"] == {"type": "number", "exclusiveMinimum": 0}


def test_aliases_never_collide_and_lead_back():
    names = ["$top", "@top", "_top", "filter[a]", "名前", "番号", "", "x" * 65]
    declared = from_schema(properties=dict.fromkeys(names, STRING), required=names)
    schema = shown(declared)

    assert schema["required"] == list(schema["properties"])
    given = dict(zip(schema["properties"], names, strict=True))
    assert BoundTool(declared).with_own_names(given) == {name: name for name in names}
    assert list(wire.without_aliases(schema)["properties"]) == names


def test_an_argument_under_both_its_names_is_refused():
    with pytest.raises(ToolError, match="twice"):
        BoundTool(from_schema(properties={"$top": STRING})).with_own_names({"$top": "1", "_top": "2"})


def test_a_python_tool_may_have_any_parameter_name_and_a_tuple():
    @tool(effect="read")
    def find(größe: int, at: tuple[float, float]): ...

    assert list(shown(find)["properties"]) == ["gr__e", "at"]
    assert BoundTool(find).with_own_names({"gr__e": 1}) == {"größe": 1}


def test_an_untyped_array_and_a_rule_at_the_root_are_made_acceptable():
    assert shown(from_schema(properties={"a": {"type": "array"}}, **{"not": {"required": ["b"]}}))["properties"] == {
        "a": {"type": "array", "items": {}}
    }


def test_a_schema_that_cannot_be_made_valid_is_refused():
    draft_3 = {"$schema": "http://json-schema.org/draft-03/schema#", "properties": {"a": {"required": True}}}
    with pytest.raises(SteadError, match="not a JSON Schema"):
        from_schema(**draft_3)
