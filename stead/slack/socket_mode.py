"""Receives presses over a WebSocket that Stead opens, so that it needs no public address."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from typing import Any

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.client import BaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse

from stead.core.text import clip, describe, visible
from stead.slack.web import SlackRefused, failure_of
from stead.threads import off_loop

log = logging.getLogger(__name__)

_RECONNECT_SECONDS = 10
_CLOSE_SECONDS = 5


@asynccontextmanager
async def listening(app_token: str, client: WebClient, accept: Callable[[Any], None]) -> AsyncIterator[None]:
    """Stay connected until the block ends. `accept` is called on the event loop with each interaction."""
    loop = asyncio.get_running_loop()
    stop = threading.Event()

    def on_request(socket: BaseSocketModeClient, request: SocketModeRequest) -> None:
        if request.type == "interactive":
            loop.call_soon_threadsafe(accept, request.payload)
        socket.send_socket_mode_response(SocketModeResponse(request.envelope_id))

    def stay_connected() -> None:
        with closing(SocketModeClient(app_token, web_client=client)) as socket:
            socket.socket_mode_request_listeners.append(on_request)
            _connect(socket, stop)
            stop.wait()

    # On a thread, so that the API starts and stops on time while Slack is away.
    thread = threading.Thread(target=stay_connected, name="slack-socket", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        await off_loop(thread.join, _CLOSE_SECONDS)


def _connect(socket: SocketModeClient, stop: threading.Event) -> None:
    """Make the first connection, unless Slack refuses the token. From then on the SDK reconnects by itself."""
    while not stop.is_set():
        try:
            socket.connect()
            return
        except Exception as error:
            if isinstance(error, SlackApiError) and isinstance(failure := failure_of(error.response), SlackRefused):
                log.error("No press will arrive until STEAD_SLACK_APP_TOKEN is mended. %s", failure)
                return
            problem = clip(visible(describe(error)), 300)
            log.warning("Socket Mode is not connected, so no press arrives. Run `stead doctor`. %s", problem)
            stop.wait(_RECONNECT_SECONDS)
