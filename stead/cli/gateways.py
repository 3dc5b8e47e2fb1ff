"""The lines that point an MCP client at a gateway of the local stack."""

import json
import shlex
from pathlib import Path

from stead.cli.output import say
from stead.client import Client
from stead.core.errors import APIError
from stead.core.records import AgentCard
from stead.core.text import clip
from stead.local import state


def show(client: Client, card: AgentCard, home: Path) -> None:
    assert card.gateway
    url = f"{client.url}/mcp/{card.name}"
    authorization = f"Bearer {_key(client, card, home)}"
    names = [*(tool.name for tool in card.tools), *(agent.tool for agent in card.gateway.agents)]
    say(f"The gateway {card.name} is at {url}", "bold")
    if names:
        say(f"  Tools     {clip(', '.join(names), 300)}")
    else:
        say(
            f"  It has no tools yet: its server is starting or failing. See the worker's log in {home / 'logs'}.",
            "yellow",
        )
    config = {"mcpServers": {card.name: {"type": "http", "url": url, "headers": {"Authorization": authorization}}}}
    command = ["claude", "mcp", "add", "--transport", "http", card.name, url]
    say("  Give an MCP client one of these. Their key can call this gateway, and cannot approve.")
    say(f"  {json.dumps(config)}")
    say(f"  {shlex.join([*command, '--header', f'Authorization: {authorization}'])}")


def _key(client: Client, card: AgentCard, home: Path) -> str:
    """The key is kept, so that a client's configuration outlasts a restart. One that no longer works is replaced."""
    path = home / f"gateway-{card.name}.key"
    if path.exists() and _works(client.url, kept := path.read_text().strip(), card):
        return kept
    tenant = card.tenants[0] if card.tenants else "default"
    wanted = {"tenant": tenant, "name": f"{card.name} gateway", "roles": ["submit"], "agents": [card.name]}
    key: str = client.request("POST", "keys", body=wanted)["key"]
    state.write_private(path, f"{key}\n")
    return key


def _works(url: str, key: str, card: AgentCard) -> bool:
    if not key:
        return False
    try:
        with Client(url, key, retry_seconds=3) as client:
            client.request("GET", f"agents/{card.name}")
    except APIError as error:
        return error.status not in (401, 404)
    return True
