"""A user's program, run in a release's virtualenv against the API at STEAD_URL. It prints JSON.

`read` parses every record, and `act GOAL` calls each method that changes something.
"""

import asyncio
import json
import sys

from stead import APIError, AsyncClient, Client
from stead.client import Event


def read(client):
    runs = {}
    for listed in client.runs(limit=None):
        run = client.get(listed)
        runs[run.id] = {
            "run": run.model_dump(mode="json"),
            "trace": [event.model_dump(mode="json") for event in client.events(run)],
            "messages": [event.model_dump(mode="json") for event in client.events(run, view="messages")],
            "reviews": [client.review(review).model_dump(mode="json") for review in client.reviews(run, status=None)],
        }
    return runs


def act(client, goal):
    run = client.wait(client.submit("clerk", goal), timeout=120, for_review=True)
    (review,) = run.reviews
    client.decide(review, "approve", by="bo")
    streamed = asyncio.run(stream(run))
    try:
        client.decide(review, "reject")
        second_decision = None
    except APIError as error:
        second_decision = error.status

    fork = client.wait(client.fork(run, 1), timeout=120, for_review=True)
    client.message(fork, "Never mind.")
    client.cancel(fork)
    client.undo(run)
    return {
        "run_id": run.id,
        "streamed": streamed,
        "second decision": second_decision,
        "fork": client.wait(fork, timeout=120).reason,
        "undone": len(client.wait(run, timeout=120).undo.undone),
    }


async def stream(run):
    async with AsyncClient() as client:
        return [item.seq async for item in client.stream(run) if isinstance(item, Event)]


if __name__ == "__main__":
    command = {"read": read, "act": act}[sys.argv[1]]
    with Client(retry_seconds=0) as client:
        print(json.dumps(command(client, *sys.argv[2:])))
