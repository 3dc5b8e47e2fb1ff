"""Reads every record of a deployment, and compares two such readings."""

import asyncio

import asyncpg
from temporalio.client import Client as TemporalClient

from tests.upgrade.tenant import TENANT

_ALL_TIME = {"since": "2000-01-01T00:00:00Z", "until": "2100-01-01T00:00:00Z"}


def read_run(app, run_id):
    return {
        "run": app.get(f"runs/{run_id}"),
        "trace": app.items(f"runs/{run_id}/events"),
        "messages": app.items(f"runs/{run_id}/events", view="messages"),
        "reviews": app.items("reviews", run_id=run_id),
        "audit": app.get(f"runs/{run_id}/audit"),
    }


def read_everything(app):
    """All that the REST API gives the tenant's admin."""
    runs = app.items("runs")
    webhooks = app.items("webhooks")
    agents = app.items("agents")
    for agent in agents:
        del agent["served"]  # It changes with the clock.
    return {
        "list of runs": runs,
        "runs": {run["id"]: read_run(app, run["id"]) for run in runs},
        "reviews": app.items("reviews"),
        "memories": app.items("memories", superseded="true"),
        "keys": app.items("keys"),
        "secrets": app.items("secrets"),
        "webhooks": webhooks,
        "deliveries": {hook["id"]: app.items(f"webhooks/{hook['id']}/deliveries") for hook in webhooks},
        "limits": app.get(f"tenants/{TENANT}/limits"),
        "retention": app.get(f"tenants/{TENANT}/retention"),
        "agents": agents,
        "stats": app.items("stats", **_ALL_TIME),
    }


def differences(before, after, path=""):
    """List what was lost or changed between two JSON values. A new field is no difference."""
    found = []
    if isinstance(before, dict) and isinstance(after, dict):
        for name, value in before.items():
            if name in after:
                found += differences(value, after[name], f"{path}/{name}")
            else:
                found.append(f"{path}/{name} is gone")
    elif isinstance(before, list) and isinstance(after, list):
        if len(before) != len(after):
            return [f"{path} had {len(before)} items, and has {len(after)}"]
        for index, item in enumerate(before):
            found += differences(item, after[index], f"{path}/{index}")
    elif type(before) is not type(after) or before != after:
        found.append(f"{path} was {before!r}, and is {after!r}")
    return found


def table_columns(deployment):
    """The names and types of each table's columns, which is what `SELECT *` returns."""
    query = """
        SELECT table_name::text, string_agg(column_name || ' ' || udt_name, ', ' ORDER BY ordinal_position)
        FROM information_schema.columns WHERE table_schema = current_schema() GROUP BY table_name
    """

    async def fetch():
        connection = await asyncpg.connect(deployment.stack["STEAD_DATABASE_URL"])
        try:
            return dict(await connection.fetch(query))
        finally:
            await connection.close()

    return asyncio.run(fetch())


def workflow_workers(deployment, run_id):
    """For each history of a run, oldest first, the identities of the workers that ran its workflow tasks."""

    async def fetch():
        temporal = await TemporalClient.connect(deployment.stack["TEMPORAL_ADDRESS"])
        histories = []
        execution = None
        while execution != "":
            events = (await temporal.get_workflow_handle(run_id, run_id=execution).fetch_history()).events
            identities = [event.workflow_task_completed_event_attributes.identity for event in events]
            histories.insert(0, [identity for identity in identities if identity])
            execution = events[0].workflow_execution_started_event_attributes.continued_execution_run_id
        return histories

    return asyncio.run(fetch())
