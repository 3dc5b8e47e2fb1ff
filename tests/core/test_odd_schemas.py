import pytest

from stead.core.schema import complaints
from stead.tools import wire


@pytest.mark.parametrize(
    "schema",
    [
        {"allOf": [{"$ref": "#"}]},
        {"$ref": "#/required", "required": ["a"]},
        {"$ref": "#/x/y", "x": {"y": {"anyOf": 5, "properties": 5}}},
    ],
)
def test_schema_that_cannot_be_applied_gives_a_complaint_and_can_still_be_shown(schema):
    assert "the schema cannot be applied" in complaints(schema, {"a": 1})
    assert wire.definition("t", "", schema)["input_schema"]["properties"] == {}
