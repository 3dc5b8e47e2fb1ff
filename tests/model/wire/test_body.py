import httpx2
import pytest

from stead.model.protocol import ModelFailure
from tests.harness import eventually
from tests.model.exchange import APIS, endpoint, exchange

FAULTS = {
    "error": b'event: error\ndata: {"error": {"type": "overloaded_error", "message": "Busy."}}\n\n',
    "broken JSON": b"event: message_start\ndata: {\n\n",
    "broken text": b"event: message_start\ndata: \xff\n\n",
}


class Body(httpx2.AsyncByteStream):
    def __init__(self, first):
        self.first = first
        self.left = False

    async def __aiter__(self):
        try:
            yield self.first
            yield b": more\n\n"
        finally:
            self.left = True


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("api", APIS)
async def test_stream_that_fails_partway_is_not_left_to_the_garbage_collector(api, fault):
    body = Body(FAULTS[fault])
    answer = httpx2.Response(200, headers={"content-type": "text/event-stream"}, stream=body)

    with pytest.raises(ModelFailure) as raised:  # Its traceback keeps the SDK's generators alive.
        await exchange(endpoint(api), answer=answer)

    assert await eventually(lambda: body.left, seconds=5)
    assert raised.value.kind == "transient"
