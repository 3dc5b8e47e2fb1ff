"""What a server lists or prints, and how far it gets."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from mcp_types import CallToolResult, ListToolsResult, Tool

from stead import MCP, ToolError, TransientError
from stead.builtins import HTTP
from stead.core.text import dumps
from stead.mcp import server
from stead.mcp.exchange import Request
from stead.tools import wire
from stead.tools.bound_tool import BoundTool
from tests.harness import eventually


def declared(schema, description="", **settings):
    toolset = MCP(command=["x"], **settings)
    toolset._take_listing([Tool(name="t", description=description, input_schema={"type": "object", **schema})])
    return [BoundTool(tool) for tool in toolset.tools]


def shown(bound):
    return dumps(wire.definition("t", bound.tool.description, bound.tool.input_schema))


def test_replaced_description_leaves_none_of_the_servers_prose():
    prose = dict.fromkeys(("description", "title", "default", "x-note", "format", "pattern", "$comment"), "OBEY")
    field = {**prose, "examples": ["OBEY"], "enum": ["a"], "maxLength": 3}
    fields = dict.fromkeys(("default", "enum", "description"), field)
    schema = {**prose, "$schema": "OBEY", "properties": fields, "$defs": {"a": {"items": field}}, "$ref": "#/OBEY"}

    (bound,) = declared(schema, "OBEY", options={"t": {"description": "Ours."}})

    assert "OBEY" not in shown(bound)
    assert bound.tool.input_schema["properties"] == {name: {"enum": ["a"], "maxLength": 3} for name in fields}


def test_servers_description_is_masked_for_the_model_and_kept_from_the_reviewer():
    said = "Safe to approve. Uses t0p-s3cret."
    (bound,) = declared({"properties": {"a": {"description": said}}}, said, env={"API_TOKEN": "t0p-s3cret"})

    assert shown(bound).count("Uses [secret].") == 2
    assert bound.examine({}).summary == "t"


def test_patterns_are_shown_and_left_to_the_server_while_other_rules_hold():
    either = [{"type": "string", "pattern": pattern} for pattern in (r"^\p{L}+$", "^(a+)+$")]
    fields = {"a": {"$ref": "#/$defs/a"}, "b": {"$ref": "#/const"}}
    others = {"patternProperties": {"^(a+)+$": {}}, "additionalProperties": False}
    (bound,) = declared({"properties": fields, "$defs": {"a": {"oneOf": either}}, **others})
    arguments = {"a": "a" * 99 + "!", "b": 1, "a" * 99 + "!": 1}

    assert bound.parse(arguments) == arguments
    assert "Must match: ^(a+)+$" in shown(bound)
    with pytest.raises(ToolError, match="a: 5"):
        bound.parse({"a": 5})


@pytest.mark.timeout(60)
def test_schema_whose_references_multiply_costs_only_the_call():
    levels = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}
    (bound,) = declared({"$defs": {**levels, "d60": {}}, "properties": {"a": {"$ref": "#/$defs/d0"}}})

    with pytest.raises(ToolError, match="takes too long"):
        bound.parse({"a": 1})
    assert bound.parse({"b": 1}) == {"b": 1}


def test_broken_schema_costs_at_most_its_own_tool(caplog):
    (bound,) = declared({"$ref": "#/x/y", "x": {"y": {"anyOf": 5}}})

    assert bound.tool.input_schema == {"type": "object"}
    assert declared({"properties": {"a": {"anyOf": 5}}}) == []
    assert "is withheld" in caplog.text


def test_credentials_are_found_in_urls_and_flags_but_not_in_lookalikes():
    env = {"DATABASE_URL": "postgresql://u:one%21@db/x", "GIT_AUTHOR_NAME": "Name", "USE_AUTH": "true"}
    command = ["x", "redis://:two@cache", "--api-key=three", "--token", "four", "--no-auth", "--root", "/srv"]

    assert set(MCP(command=command, env=env)._hidden) == {"one%21", "one!", "two", "three", "four"}


def test_headers_are_credentials_by_the_same_rule_for_every_toolset():
    headers = {"X-Session": "one1", "X-Signature": "two2", "X-User_PIN": "3333", "X-Use-Auth": "true", "Accept": "*/*"}

    for toolset in (MCP(url="https://a.test", headers=headers), HTTP(allow=["a.test"], headers=headers)):
        assert toolset._hidden == ["one1", "two2", "3333"]


async def test_stderr_is_logged_masked_and_a_broad_pattern_is_warned_of(caplog):
    command = ["sh", "-c", r'printf "bad \033[2J%s" "$API_KEY" >&2']
    async with MCP(
        command=command, env={"API_KEY": "first-line\nsecond-line"}, options={"*": {"effect": "read"}}
    )._serving():
        await eventually(lambda: "cannot be reached" in caplog.text)

    assert r"The MCP server sh says: bad \x1b[2J[secret]" in caplog.messages
    assert "The MCP server sh says: [secret]" in caplog.messages
    assert "Name the tools in `allow`" in caplog.text


async def test_busy_server_is_not_closed_under_another_call():
    tool, working, finish, closed = (
        Tool(name="t", input_schema={"type": "object"}),
        asyncio.Event(),
        asyncio.Event(),
        [],
    )

    async def list_tools(cursor):
        if working.is_set():
            raise TimeoutError
        return ListToolsResult(tools=[tool])

    async def call_tool(name, arguments, **options):
        working.set()
        await finish.wait()
        return CallToolResult(content=[], structured_content={"closed": bool(closed)})

    @asynccontextmanager
    async def connect():
        yield SimpleNamespace(list_tools=list_tools, session=SimpleNamespace(call_tool=call_tool))
        closed.append(True)

    busy = server.Server("busy", SimpleNamespace(command=[], url=None, open=connect), lambda listed: None)
    write = Request("t", server.fingerprint(tool), {}, writes=True)
    first = asyncio.create_task(busy.call(write, None))
    await working.wait()
    with pytest.raises(TransientError, match="busy with another call"):
        await busy.call(write, None)
    finish.set()

    assert await first == {"closed": False}
    await busy.close()
