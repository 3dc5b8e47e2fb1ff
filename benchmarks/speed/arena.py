"""The servers that all contestants share, and what can be read off them."""

import asyncio
import re
import sqlite3
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

import asyncpg
import httpx2
import psutil

from benchmarks.speed.work import Job
from chaos.cluster import Cluster, Process, start
from stead.local import ports
from stead.local.service import Service

AGENTS = "benchmarks.speed.agents"
_NO_TELEMETRY = {"LANGSMITH_TRACING": "false", "LOGFIRE_SEND_TO_LOGFIRE": "false", "PYDANTIC_AI_NO_BANNER": "1"}


@dataclass
class Contestant:
    name: str
    play: Callable[[Job], Awaitable[str]]
    processes: list[Service]
    database: str = "stead"
    patience: float = 900

    async def finish(self, job: Job) -> None:
        try:
            answer = await asyncio.wait_for(self.play(job), self.patience)
        except TimeoutError:
            answer = f"no answer in {self.patience} s"
        if answer != job.answer:
            raise self.processes[0].failure(f"did not finish its run ({answer})")


@dataclass
class Arena:
    cluster: Cluster
    model: Process
    http: httpx2.AsyncClient
    others: list[Service] = field(default_factory=list)

    def stead(self, **env: str) -> Contestant:
        worker = self.cluster.worker(AGENTS, self.model.url, "speed", **env)
        start(worker)

        async def play(job: Job) -> str:
            run = await self.settled(await self.submit(job))
            return run["output"] or f"{run['reason']}: {run['detail']}"

        return Contestant("Stead", play, [worker, self.cluster.api])

    async def peer(self, name: str, module: str) -> Contestant:
        await self.sql(f"CREATE DATABASE {module}")
        env = {
            "DATABASE_URL": self._url(module),
            "TEMPORAL_ADDRESS": self.cluster.temporal.address,
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": module,
        }
        process = Process(module, self.cluster.home, [module], env | _NO_TELEMETRY, module="benchmarks.speed.peers")
        self.others.append(process)
        start(process)

        async def play(job: Job) -> str:
            reader, writer = await asyncio.open_connection(ports.HOST, process.port)
            with closing(writer):
                writer.write(f"{job.goal}\n".encode())
                return (await reader.readline()).decode().strip()

        return Contestant(name, play, [process], module)

    async def call(self, method: str, path: str, key: str | None = None, **options: object) -> dict:
        headers = {"Authorization": f"Bearer {key or self.cluster.key}"}
        response = await self.http.request(method, path, headers=headers, **options)
        if not response.is_success:
            raise SystemExit(f"{method} {path}: {response.text}")
        return response.json()

    async def submit(self, job: Job, agent: str = "reader", key: str | None = None, api: str = "") -> dict:
        return await self.call("POST", f"{api}/v1/runs", key, json={"agent": agent, "goal": job.goal})

    async def key(self, tenant: str) -> str:
        return (await self.call("POST", "/v1/keys", json={"tenant": tenant, "name": tenant, "roles": ["submit"]}))[
            "key"
        ]

    async def run(self, run: dict, wait: float = 0) -> dict:
        return await self.call("GET", f"/v1/runs/{run['id']}", params={"wait": wait})

    async def approve(self, run: dict) -> None:
        await self.call("POST", f"/v1/reviews/{run['reviews'][0]['id']}/decision", json={"verdict": "approve"})

    async def ended(self, run: dict) -> None:
        while not (await self.run(run, wait=30))["ended_at"]:
            await asyncio.sleep(0.05)

    async def quiet(self) -> None:
        """Wait until Temporal has done the work that it puts off, such as firing timeouts that no longer matter."""
        for _ in range(60):
            before = cpu_seconds(self.cluster.temporal)
            await asyncio.sleep(1)
            if cpu_seconds(self.cluster.temporal) - before < 0.1:
                return

    async def settled(self, run: dict, api: str = "") -> dict:
        while run["status"] == "running":
            run = await self.call("GET", f"{api}/v1/runs/{run['id']}", params={"wait": 300})
        return run

    async def sql(self, statement: str, *values: object, database: str = "stead") -> list[asyncpg.Record]:
        connection = await asyncpg.connect(self._url(database))
        try:
            return await connection.fetch(statement, *values)
        finally:
            await connection.close()

    async def counters(self, patterns: dict[str, str]) -> Counter[str]:
        """For each pattern, the sum of those of Temporal's metrics that match it."""
        url = re.findall(r"http://\S+/metrics", self.cluster.temporal.log.path.read_text())[-1]
        lines = (await self.http.get(url)).text.splitlines()
        return Counter(
            {
                name: sum(float(line.rpartition(" ")[2]) for line in lines if re.match(pattern, line))
                for name, pattern in patterns.items()
            }
        )

    def cpu(self, contestant: Contestant) -> dict[str, float]:
        """CPU seconds so far, by process."""
        cluster, (worker, *apis) = self.cluster, contestant.processes
        parts = {"Temporal": [cluster.temporal], "Postgres": [cluster.postgres], "worker": [worker], "API": apis}
        found = {name: sum(map(cpu_seconds, services)) for name, services in parts.items()}
        return found | {"model and driver": cpu_seconds(self.model) + time.process_time()}

    async def stored(self, contestant: Contestant) -> dict[str, int]:
        """Bytes on disk, with indexes and dead rows, without write-ahead logs."""
        with closing(sqlite3.connect(f"file:{self.cluster.temporal.directory}/temporal.db?mode=ro", uri=True)) as db:
            pages, free, size = (
                db.execute(f"PRAGMA {n}").fetchone()[0] for n in ("page_count", "freelist_count", "page_size")
            )
        ((postgres,),) = await self.sql("SELECT pg_database_size($1::name)", contestant.database)
        return {"Temporal": (pages - free) * size, "Postgres": postgres}

    def _url(self, database: str) -> str:
        return f"{self.cluster.postgres.url.rpartition('/')[0]}/{database}"


@asynccontextmanager
async def arena(**env: str) -> AsyncIterator[Arena]:
    """Postgres and Temporal as `stead up` sets them up, Stead's API, and the model. `env` is for Stead."""
    with tempfile.TemporaryDirectory() as home, Cluster(Path(home), **env) as cluster:
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=20)
        async with httpx2.AsyncClient(base_url=cluster.api.url, timeout=600, limits=limits) as http:
            model = Process("model", Path(home), [], {}, module="benchmarks.speed.model")
            made = Arena(cluster, model, http, [model])
            try:
                start(model)
                yield made
            finally:
                for service in made.others:
                    service.kill()


def cpu_seconds(service: Service) -> float:
    root, total = psutil.Process(service.pid), 0.0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def megabytes(service: Service) -> float:
    return psutil.Process(service.pid).memory_info().rss / 1e6
