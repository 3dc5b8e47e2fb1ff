"""A Slack on loopback: the Web API's methods that Stead calls, and Socket Mode's WebSocket."""

import asyncio
import json
import socket
import time
from contextlib import asynccontextmanager, suppress
from urllib.parse import parse_qsl

import uvicorn
from slack_sdk.models.blocks import Block
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocketDisconnect

from stead.api.app import _Server
from tests.harness import eventually, unique

BOT_TOKEN, APP_TOKEN, SIGNING_SECRET = "xoxb-loopback", "xapp-loopback", "the signing secret"
TEAM = "T0HOME"


def check_blocks(blocks):
    """By the SDK's own rules for Block Kit."""
    assert len(blocks) <= 50
    for block in Block.parse_all(blocks):
        block.to_dict()


def words(message):
    """All the text in a message's blocks."""
    objects = [each for block in message["blocks"] for each in block.get("elements", [block])]
    return "\n".join(each["text"] if isinstance(each["text"], str) else each["text"]["text"] for each in objects)


def buttons(message):
    actions = [block for block in message["blocks"] if block["type"] == "actions"]
    return {button["action_id"]: button for block in actions for button in block["elements"]}


class Slack:
    def __init__(self, url, channels):
        self.url = url
        self.messages = {channel: [] for channel in channels}
        self.ephemeral = []
        self.members = {}
        self.scopes = "chat:write,channels:history,groups:history"
        self.faults = {}
        """For each method, what its next calls meet: "429", or "lost" for an effect whose answer does not arrive."""
        self.calls = []
        self.sockets = []
        self.acknowledged = set()

    def about(self, review, channel):
        return [message for message in self.messages[channel] if review["id"] in json.dumps(message)]

    async def message(self, review, channel, saying=""):
        """A copy of the first message about a review that says this, once there is one."""

        def look():
            return next((dict(each) for each in self.about(review, channel) if saying in words(each)), None)

        return await eventually(look, what=f"a message in {channel} that says {saying!r}")

    async def told(self, user):
        """Take the next message that only this user is shown."""
        found = await eventually(lambda: [each for each in self.ephemeral if each["user"] == user], what="a refusal")
        self.ephemeral.remove(found[0])
        return words(found[0])

    def press(self, message, verdict, user, team=TEAM, value=None):
        """The payload that Slack sends for a press."""
        return {
            "type": "block_actions",
            "team": {"id": TEAM},
            "user": {"id": user, "team_id": team},
            "channel": {"id": message["channel"]},
            "message": message,
            "response_url": f"{self.url}/api/response_url",
            "actions": [{"type": "button", "action_id": verdict, "value": value or buttons(message)[verdict]["value"]}],
        }

    async def send_over_socket(self, payload):
        connected = await eventually(lambda: self.sockets, what="a Socket Mode connection")
        envelope_id = unique("envelope")
        await connected[-1].send_json({"type": "interactive", "envelope_id": envelope_id, "payload": payload})
        await eventually(lambda: envelope_id in self.acknowledged, what="the acknowledgement")

    async def serve_socket(self, websocket):
        await websocket.accept()
        await websocket.send_json({"type": "hello"})
        self.sockets.append(websocket)
        with suppress(WebSocketDisconnect):
            while True:
                self.acknowledged.add((await websocket.receive_json())["envelope_id"])
        self.sockets.remove(websocket)

    async def serve_method(self, request):
        method = request.path_params["method"]
        body = (await request.body()).decode()
        arguments = json.loads(body) if body.startswith("{") else dict(parse_qsl(body))
        self.calls.append((method, time.monotonic()))
        token = APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN
        if request.headers["authorization"] != f"Bearer {token}":
            return JSONResponse({"ok": False, "error": "invalid_auth"})
        if "channel" in arguments and arguments["channel"] not in self.messages:
            return JSONResponse({"ok": False, "error": "not_in_channel"})
        fault = self.faults[method].pop(0) if self.faults.get(method) else None
        if fault == "429":
            return JSONResponse({"ok": False, "error": "ratelimited"}, 429, {"Retry-After": "1"})
        check_blocks(arguments.get("blocks", []))
        answer = self._answer(method, arguments)
        if fault == "lost":
            return Response("Gateway Timeout", 504)
        return JSONResponse({"ok": True, **answer}, headers={"X-OAuth-Scopes": self.scopes})

    def _answer(self, method, arguments):
        channel = self.messages.get(arguments.get("channel"))
        match method:
            case "auth.test":
                return {"team": "Loopback", "team_id": TEAM, "bot_id": "B0STEAD"}
            case "apps.connections.open":
                return {"url": f"{self.url.replace('http', 'ws')}/link?ticket=1"}
            case "chat.postMessage":
                channel.append({**arguments, "ts": f"{time.time():.6f}", "bot_id": "B0STEAD"})
                return {"ts": channel[-1]["ts"]}
            case "chat.update":
                next(each for each in channel if each["ts"] == arguments["ts"]).update(arguments)
            case "chat.postEphemeral":
                self.ephemeral.append(arguments)
            case "conversations.history":
                oldest, latest = float(arguments.get("oldest", 0)), float(arguments.get("latest", "inf"))
                return {"messages": [each for each in reversed(channel) if oldest < float(each["ts"]) < latest]}
            case "users.info":
                return {"user": self.members.get(arguments["user"], {})}
            case _:
                return {"ok": False, "error": "unknown_method"}
        return {}


@asynccontextmanager
async def running(*channels):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        slack = Slack(f"http://127.0.0.1:{listener.getsockname()[1]}", channels)
        methods = Route("/api/{method}", slack.serve_method, methods=["POST"])
        app = Starlette(routes=[methods, WebSocketRoute("/link", slack.serve_socket)])
        server = _Server(uvicorn.Config(app, ws="wsproto", lifespan="off", log_config=None, access_log=False))
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield slack
        finally:
            server.should_exit = True
            await serving
