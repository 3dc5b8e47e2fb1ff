"""The `stead worker` process: signals and the health check."""

import asyncio
import contextlib
import logging
import signal
from collections.abc import Callable
from typing import Any

from stead import eventloop
from stead.core.errors import SteadError
from stead.core.text import describe
from stead.settings import Settings
from stead.temporal import TemporalAway
from stead.worker.loading import load_agents
from stead.worker.serve import Running, serving

log = logging.getLogger(__name__)


def run_worker(source: str, queue: str | None, settings: Settings, health_host: str, health_port: int | None) -> None:
    name, agents = load_agents(source)

    async def main() -> None:
        stop = asyncio.Event()
        async with contextlib.AsyncExitStack() as stack:
            running: list[Running] = []
            if health_port is not None:
                await stack.enter_async_context(await _health_server(health_host, health_port, running, stop.is_set))
            running.append(await stack.enter_async_context(serving(agents, queue or name, settings)))
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
            polling = running[0].polling
            polling.add_done_callback(lambda _: stop.set())
            log.info("Serving %s on the task queue %s", ", ".join(agent.name for agent in agents), queue or name)
            await stop.wait()
            if polling.done() and (error := polling.exception()):
                raise SteadError(f"The worker lost Temporal for good: {describe(error)}")
            log.info("Draining, for at most %g s", settings.drain_seconds)

    eventloop.run(main())


async def _health_server(host: str, port: int, running: list[Running], draining: Callable[[], bool]) -> Any:
    """Start the health server. `/healthz` answers while the event loop runs; `/readyz` needs Postgres and Temporal."""

    async def why_not_ready() -> str | None:
        if not running:
            return "starting"
        if draining():
            return "draining"
        if blocker := running[0].services.runner.blocker:
            return f"{blocker} blocks the event loop of async tools"
        if not running[0].services.lease.held:
            return "Postgres is away"
        try:
            await running[0].services.temporal.ping()
        except TemporalAway:
            return "Temporal is away"
        return None

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError):
            request = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 5)
            request_line = request.partition(b"\r\n")[0]
            problem = None
            if b" /readyz" in request_line:
                problem = await why_not_ready()
            if writer.is_closing():  # The prober has hung up, and uvloop raises on a write after that.
                return
            status = "503 Service Unavailable" if problem else "200 OK"
            body = problem or "ok"
            writer.write(
                f"HTTP/1.1 {status}\r\nContent-Length: {len(body.encode())}\r\nConnection: close\r\n\r\n{body}".encode()
            )
            await writer.drain()

    try:
        return await asyncio.start_server(answer, host, port)
    except OSError as error:
        raise SteadError(
            f"Cannot listen on port {port} ({error.strerror}). Choose another with --health-port."
        ) from error
