"""What an operator does, as a test does it."""

from tests.outside import until


async def pause(api, what, **body):
    answer = await api.http.put(f"/v1/pauses/{what}", json=body or None)
    assert answer.status_code == 200, answer.text
    return answer.json()


async def unpause(api, what):
    answer = await api.http.delete(f"/v1/pauses/{what}")
    assert answer.status_code == 204, answer.text


async def held(api, run):
    """The run, once it waits for a pause."""
    return await until(api, run, lambda now: "pause" in [wait["kind"] for wait in now["waiting_for"]])


async def resume(api, run, expect=202, **body):
    return await api.post(f"runs/{run['id']}/resume", expect, **body)


async def cancelled(api, run):
    await api.post(f"runs/{run['id']}/cancel")
    return await api.ended(run)
