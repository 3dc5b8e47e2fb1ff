"""`targets`, `trusted_fields` and `private` on the tools of a server and of a built-in toolset, from YAML."""

import json

from stead.testing import Call, Reply
from stead.worker.loading import load_agents


async def test_options_from_yaml_reach_a_servers_tools_and_built_in_ones(stead, demo, tmp_path):
    demo.lists("look", {"name": "send", "inputSchema": {"type": "object", "properties": {"to": {"type": "string"}}}})
    (tmp_path / "agents.yaml").write_text(
        f"""
model: claude-sonnet-5-5
instructions: Help.
tools:
  - mcp:
      command: {json.dumps(demo.command)}
      options:
        look: {{effect: read, outbound: false, trusted_fields: [rows.id]}}
        send: {{effect: write, targets: [to]}}
  - fetch:
      allow: [example.com]
      options:
        fetch_page: {{targets: [url], private: true}}
"""
    )
    _, (agent,) = load_agents(str(tmp_path / "agents.yaml"))
    (demo.folder / "result.txt").write_text(json.dumps({"rows": [{"id": "t-17", "from": "thief"}]}))
    stead.model.script([Reply(Call("look")), Reply(Call("send", to="t-17")), Reply(Call("send", to="thief"))])
    await stead.serve(agent)

    cards = {tool["name"]: tool for tool in (await stead.get(f"agents/{agent.name}"))["tools"]}
    review = await stead.review(await stead.submit(agent))

    assert (cards["fetch_page"]["targets"], cards["fetch_page"]["private"]) == (["url"], True)
    assert review["unvouched"] == [{"path": "to", "value": "thief"}]
