"""Puts the API together, and serves it."""

import asyncio
import contextlib
import logging
import signal
import socket
from collections.abc import AsyncIterator, Iterator
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI
from starlette.routing import Route

from stead import eventloop
from stead.api import pages, problems
from stead.api.backend import Backend
from stead.api.descriptions import DescribedApi
from stead.api.end_users.app import EndUsers
from stead.api.end_users.cors import admit_origins
from stead.api.gateway import endpoint as gateway
from stead.api.guard import Guard
from stead.api.routes import (
    callbacks,
    consents,
    console,
    effects,
    events,
    files,
    inbound,
    memories,
    pauses,
    people,
    records,
    reviews,
    runs,
    schedules,
    secrets,
    service,
    sessions,
    slack,
    stats,
    tenants,
    tokens,
    webhooks,
)
from stead.api.watch import Watch
from stead.core.errors import SteadError
from stead.identity.sign_on import SignOn, apply_rules
from stead.settings import Settings
from stead.slack.config import Config as SlackConfig
from stead.slack.serving import serving_slack
from stead.store import startup
from stead.temporal import Temporal

log = logging.getLogger(__name__)

_ROUTES = (
    runs,
    events,
    files,
    tokens,
    reviews,
    callbacks,
    tenants,
    people,
    slack,
    secrets,
    consents,
    webhooks,
    schedules,
    inbound,
    memories,
    records,
    effects,
    pauses,
    stats,
    service,
    sessions,
    console,
    pages,
)


def create_app(backend: Backend) -> FastAPI:
    app = DescribedApi(
        title="Stead",
        version=version("stead"),
        docs_url=None,
        redoc_url=None,
        responses=problems.RESPONSES,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.backend = backend
    app.add_middleware(EndUsers, backend=backend)
    app.add_middleware(Guard, backend=backend)
    for kind in problems.HANDLED:
        app.add_exception_handler(kind, problems.handle)
    for routes in _ROUTES:
        app.include_router(routes.router)
    app.router.routes.append(Route(gateway.PATH, gateway.Endpoint(backend), methods=["POST"]))
    return app


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Install no signal handlers: signals belong to whoever owns the process."""
        yield


@contextlib.asynccontextmanager
async def serving(settings: Settings, host: str, port: int, temporal: Temporal | None = None) -> AsyncIterator[str]:
    """Serve until the block ends. Yields the URL."""
    if not settings.api_key:
        raise SteadError("Set STEAD_API_KEY to a long random value. It becomes the operator's key.")
    sign_on = SignOn.of(settings)
    slack_config = SlackConfig.of(settings)
    async with contextlib.AsyncExitStack() as stack:
        db = await stack.enter_async_context(startup.opened(settings))
        if sign_on:
            await apply_rules(db, sign_on)
        temporal = temporal or await Temporal.connect(settings)
        presses = None
        if slack_config:
            issuer = sign_on.issuer if sign_on else None
            presses = await stack.enter_async_context(serving_slack(slack_config, db, temporal, issuer))
        backend = Backend(settings, db, temporal, Watch(db), sign_on, presses)
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = stack.enter_context(socket.create_server((host, port), family=family, backlog=2048))
        except (OSError, OverflowError) as error:
            raise SteadError(f"Cannot listen on {host}:{port} ({error}). Choose another with --port.") from error
        # Accepted sockets inherit this. Without it, each response waits 40 ms for a delayed ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(
            admit_origins(create_app(backend), settings.cors_origins),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=10,
        )
        server = _Server(config)
        url = f"http://{host}:{listener.getsockname()[1]}"
        running = asyncio.create_task(server.serve([listener]))
        try:
            yield url
        finally:
            backend.watch.close()
            server.should_exit = True
            await running


def run_api(settings: Settings, host: str, port: int) -> None:
    async def main() -> None:
        stop = asyncio.Event()
        async with serving(settings, host, port) as url:
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
            log.info("Serving the API at %s", url)
            await stop.wait()

    eventloop.run(main())
