"""A team's own Temporal workflow, which starts a run and awaits it, with Stead's worker in the same process.

Set STEAD_DATABASE_URL, STEAD_URL, STEAD_API_KEY and Temporal's variables, and then: python examples/own_workflow.py
"""

import asyncio
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    import stead
    from stead import Agent, APIError, AsyncClient

triage = Agent(name="triage", model="claude-sonnet-5-5", instructions="Say in one line how urgent a ticket is.")


@activity.defn
async def start_run(goal: str) -> str:
    info = activity.info()
    async with AsyncClient() as client:
        try:
            # The key is the same for each attempt of this activity, so a retry gets the same run.
            run = await client.submit("triage", goal, idempotency_key=f"{info.workflow_run_id}/{info.activity_id}")
        except APIError as error:
            raise ApplicationError(str(error), non_retryable=error.status in (401, 403, 409, 422)) from error
    return run.id


@activity.defn
async def await_run(run_id: str) -> dict[str, str | None]:
    async with AsyncClient() as client:
        while True:
            activity.heartbeat()
            try:
                run = await client.wait(run_id, timeout=20)
            except TimeoutError:
                continue
            return {"status": run.status, "reason": run.reason, "output": run.output}


@activity.defn
async def cancel_run(run_id: str) -> None:
    async with AsyncClient() as client:
        try:
            await client.cancel(run_id)
        except APIError as error:
            if error.status != 409:  # It has ended by itself.
                raise


@workflow.defn
class Ticket:
    @workflow.run
    async def run(self, text: str) -> dict[str, str | None]:
        minute = timedelta(minutes=1)
        run_id = await workflow.execute_activity(start_run, text, start_to_close_timeout=minute)
        try:
            return await workflow.execute_activity(
                await_run, run_id, start_to_close_timeout=timedelta(days=30), heartbeat_timeout=minute
            )
        finally:
            if workflow.cancellation_reason() is not None:
                await workflow.execute_activity(cancel_run, run_id, start_to_close_timeout=minute)


def own_worker(temporal: Client) -> Worker:
    return Worker(temporal, task_queue="tickets", workflows=[Ticket], activities=[start_run, await_run, cancel_run])


async def main() -> None:
    temporal = await Client.connect(**{"target_host": "localhost:7233", **ClientConfig.load_client_connect_config()})
    async with stead.serve([triage]), own_worker(temporal):
        print(await temporal.execute_workflow(Ticket.run, "The site is down.", id="ticket-1", task_queue="tickets"))


if __name__ == "__main__":
    asyncio.run(main())
