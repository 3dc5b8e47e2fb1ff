"""Configuring the toolsets."""

import pytest

from stead.builtins import HTTP, SQL, Documents, Fetch, Sandbox, WebSearch
from stead.core.errors import DefinitionError
from tests.harness import make_agent

ALLOW = ["example.com"]


def test_each_tool_has_its_effect_and_a_closed_schema(tmp_path):
    toolsets = [
        Sandbox(),
        Fetch(allow=ALLOW),
        HTTP(allow=ALLOW),
        SQL(url="postgresql://db"),
        Documents(folder=tmp_path),
    ]
    tools = [tool for toolset in [*toolsets, WebSearch(url="http://search.test")] for tool in toolset.tools]

    assert {tool.name: (tool.effect, tool.outbound, tool.trusted) for tool in tools} == {
        **dict.fromkeys(["shell", "python", "read_file", "list_files"], ("local", False, False)),
        **dict.fromkeys(["write_file", "edit_file"], ("local", False, True)),
        **dict.fromkeys(["fetch_page", "http_get", "web_search"], ("read", True, False)),
        **dict.fromkeys(["sql_query", "sql_tables", "search_documents", "read_document"], ("read", False, False)),
        "http_send": ("irreversible", False, False),
    }
    assert all(tool.input_schema["additionalProperties"] is False and tool.description for tool in tools)


def test_options_and_prefix_let_an_agent_hold_two():
    options = {"http_send": {"effect": "write", "secrets": ["B"]}, "crm_http_get": {"approval": "never"}}
    crm = HTTP(allow=ALLOW, prefix="crm_", headers={"X-Key": "{A}"}, options=options, seconds="5")
    make_agent(crm, HTTP(allow=ALLOW))

    assert [(tool.name, tool.effect, tool.approval) for tool in crm.tools] == [
        ("crm_http_get", "read", "never"),
        ("crm_http_send", "write", "auto"),
    ]


def test_credentials_in_the_configuration_are_hidden():
    headers = {"Authorization": "Bearer abc123", "Accept": "application/json"}
    assert set(HTTP(allow=ALLOW, headers=headers)._hidden) == {"Bearer abc123", "abc123"}
    assert SQL(url="postgresql://reader:p%40ssword@db/shop")._hidden == ["p%40ssword", "p@ssword"]
    assert "hunter22" in WebSearch(url="https://me:hunter22@search.test")._hidden


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (Fetch, {}, "Fetch: `allow` is required"),
        (Fetch, {"allow": "example.com"}, "`allow` is not valid.* list"),
        (Fetch, {"allow": []}, "`allow` is not valid"),
        (Fetch, {"allow": ["https://example.com"]}, "no scheme or path"),
        (Fetch, {"alow": ALLOW}, "Did you mean `allow`"),
        (Fetch, {"allow": ALLOW, "seconds": 0}, "`seconds` is not valid"),
        (Fetch, {"allow": ALLOW, "seconds": float("nan")}, "`seconds` is not valid"),
        (Fetch, {"allow": ALLOW, "prefix": "a b"}, "`prefix` is not valid"),
        (Fetch, {"allow": ALLOW, "options": {"fetch": {}}}, "the tools are fetch_page"),
        (Fetch, {"allow": ALLOW, "options": {"fetch_page": {"aproval": "never"}}}, "no option `aproval`"),
        (HTTP, {"allow": ["*"], "headers": {"X-Key": "{KEY}"}}, "send `headers` to anyone"),
        (HTTP, {"allow": ALLOW, "headers": {"X-Key": "hunter22\nX: y"}}, "one line"),
        (SQL, {"url": "mysql://me:hunter22@db"}, "postgresql://"),
        (WebSearch, {"url": "me:hunter22@search.test"}, "server's address"),
        (Documents, {"folder": "/no/such/folder"}, "not a folder"),
        (Sandbox, {"mounts": {"/data": "/no/such/folder"}}, "does not exist"),
        (Sandbox, {"mounts": {"/workspace/data": "."}}, "cannot put anything"),
        (Sandbox, {"mounts": {"data": "."}}, "cannot put anything"),
        (Sandbox, {"setup": {"run": "ls"}}, "`setup` is not valid"),
        (Sandbox, {"workspace_mb": 501}, "`workspace_mb` is not valid"),
    ],
)
def test_mistake_is_named_without_quoting_a_credential(kind, arguments, message):
    with pytest.raises(DefinitionError, match=message) as raised:
        kind(**arguments)
    assert "hunter22" not in str(raised.value)
