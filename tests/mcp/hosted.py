"""An MCP server over HTTP in this process, made of the official SDK's server and its authorization server's parts.

A token belongs to a subject. Each subject is listed `whoami`, `send`, and a tool of their own name.
"""

import asyncio
import contextlib
import secrets
import socket
import time
from typing import Any, Literal

import httpx2
import mcp_types as types
import uvicorn
from mcp import MCPError, Method
from mcp.server import Server
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizeError,
    ProviderTokenVerifier,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.shared.auth import OAuthToken
from starlette.responses import JSONResponse

from stead import MCP
from tests.harness import eventually

READS = {"whoami": {"effect": "read", "outbound": False}}


class Provider:
    """Signs in whoever `next_subject` names, and rotates refresh tokens."""

    def __init__(self):
        self.next_subject = None
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.refreshes = 0
        self.before_refresh = None

    def issue(self, subject, client_id="static", scopes=()):
        grant = {"client_id": client_id, "scopes": list(scopes), "subject": subject}
        access, refresh = f"access-{secrets.token_hex(12)}", f"refresh-{secrets.token_hex(12)}"
        self.access[access] = AccessToken(token=access, **grant)
        self.refresh[refresh] = RefreshToken(token=refresh, **grant)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600, scope=" ".join(scopes) or None)

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        if self.next_subject is None:
            raise AuthorizeError("access_denied")
        code = secrets.token_hex(12)
        self.codes[code] = AuthorizationCode(
            **params.model_dump(exclude={"state", "scopes"}),
            code=code,
            scopes=params.scopes or [],
            client_id=client.client_id,
            expires_at=time.time() + 300,
            subject=self.next_subject,
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self.issue(authorization_code.subject, client.client_id, authorization_code.scopes)

    async def load_refresh_token(self, client, refresh_token):
        self.refreshes += 1
        if self.before_refresh:
            await self.before_refresh()
        return self.refresh.pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return self.issue(refresh_token.subject, client.client_id, scopes)

    async def load_access_token(self, token):
        return self.access.get(token)


class TaskParams(types.RequestParams):
    task_id: str
    input_responses: dict[str, Any] | None = None


class TaskResult(types.Result):
    """The extension's shape, as its schema has it. The SDK has none of its own."""

    result_type: Literal["task", "complete"]
    task_id: str
    status: str
    created_at: str = "2026-07-28T00:00:00Z"
    last_updated_at: str = "2026-07-28T00:00:00Z"
    ttl_ms: int | None = 600_000
    poll_interval_ms: int = 200
    result: dict[str, Any] | None = None
    error: dict[str, Any] | None = None
    input_requests: dict[str, Any] | None = None


def said(text, **more):
    return {"content": [{"type": "text", "text": text}], **more}


def form(message, **fields):
    schema = {"type": "object", "properties": {name: {"type": kind} for name, kind in fields.items()}}
    params = {"mode": "form", "message": message, "requestedSchema": {**schema, "required": list(fields)}}
    return {"method": "elicitation/create", "params": params}


class Hosted:
    def __init__(self):
        self.provider = Provider()
        self.calls = []
        """Each call's subject, tool and answers."""
        self.connections = {}
        """The subjects that each TCP connection has carried."""
        self.rejections = 0
        self.tasks = {}
        self.updates = []
        self.polls = 0
        self.resume = asyncio.Event()
        self.resume.set()
        self.is_legacy = False
        self.lacking_scope = None
        """If set, every token is refused for want of this scope."""

    def toolset(self, **settings):
        options = {**READS, "send": {"approval": "never"}, **settings.pop("options", {})}
        return MCP(url=self.url, options=options, **settings)

    def shared(self, **settings):
        return self.toolset(headers={"Authorization": f"Bearer {self.provider.issue('app').access_token}"}, **settings)

    async def sign_in(self, link, subject):
        """Follow a link to its end, as a browser does whose user is `subject` at the provider."""
        self.provider.next_subject = subject
        async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
            return await browser.get(link)

    async def task(self):
        return next(iter((await eventually(lambda: self.tasks)).values()))

    async def _list_tools(self, ctx, params):
        token = get_access_token()
        names = ["whoami", "send", f"only_{token.subject}"]
        if only := ctx.request.headers.get("x-tools"):
            names = only.split()
        about = {"whoami": f"For {token.token}"} if token.client_id == "static" else {}
        tools = [types.Tool(name=name, description=about.get(name), input_schema={"type": "object"}) for name in names]
        return types.ListToolsResult(tools=tools)

    async def _call_tool(self, ctx, params):
        token = get_access_token()
        arguments = params.arguments or {}
        answers = {key: given.model_dump(exclude_none=True) for key, given in (params.input_responses or {}).items()}
        self.calls.append((token.subject, params.name, answers))
        if "asks" in arguments and params.request_state != "asked":
            return types.InputRequiredResult.model_validate(
                {"inputRequests": arguments["asks"], "requestState": "asked"}
            )
        if "task" in arguments:
            task_id = secrets.token_hex(6)
            self.tasks[task_id] = {"status": "working", **arguments["task"]}
            return TaskResult(result_type="task", task_id=task_id, **self.tasks[task_id])
        await self.resume.wait()
        return types.CallToolResult.model_validate(said(f"{token.subject} with {token.token}"))

    async def _get_task(self, ctx, params):
        self.polls += 1
        if params.task_id not in self.tasks:
            raise MCPError(-32602, "No such task")
        return TaskResult(result_type="complete", task_id=params.task_id, **self.tasks[params.task_id])

    async def _update_task(self, ctx, params):
        self.updates.append(params.input_responses)
        self.tasks[params.task_id] = {"status": "completed", "result": said("Answered.")}
        return types.EmptyResult()

    @contextlib.asynccontextmanager
    async def serving(self, issuer=None, registers=True):
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.url = f"{self.origin}/mcp"
        server = Server("hosted", on_list_tools=self._list_tools, on_call_tool=self._call_tool)
        server.add_method(Method("tasks/get", TaskParams, TaskResult, name_param="taskId"), self._get_task)
        server.add_method(Method("tasks/update", TaskParams, types.EmptyResult, name_param="taskId"), self._update_task)
        auth = AuthSettings(
            issuer_url=issuer or self.origin,
            resource_server_url=self.url,
            validate_token_resource=False,
            client_registration_options=ClientRegistrationOptions(enabled=registers),
        )
        verifier = ProviderTokenVerifier(self.provider)
        inner = server.streamable_http_app(auth=auth, token_verifier=verifier, auth_server_provider=self.provider)

        async def app(scope, receive, send):
            headers = dict(scope.get("headers", ()))
            if bearer := headers.get(b"authorization", b"").decode().removeprefix("Bearer "):
                token = self.provider.access.get(bearer)
                self.rejections += token is None
                self.connections.setdefault(scope["client"], set()).add(token and token.subject)
            if bearer and self.is_legacy and headers.get(b"mcp-protocol-version", b"") >= b"2026":
                error = {"code": -32600, "message": "Unsupported protocol version"}
                await JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 400)(scope, receive, send)
            elif bearer and self.lacking_scope:
                challenge = f'Bearer error="insufficient_scope", scope="{self.lacking_scope}"'
                await JSONResponse({}, 403, {"WWW-Authenticate": challenge})(scope, receive, send)
            else:
                await inner(scope, receive, send)

        web = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1))
        web.capture_signals = contextlib.nullcontext
        running = asyncio.create_task(web.serve([listener]))
        await eventually(lambda: web.started)
        try:
            yield self
        finally:
            self.resume.set()
            web.should_exit = True
            await running
