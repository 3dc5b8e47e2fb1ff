"""Holds the model's replies just before their end, so that a test can look at the previews."""

import asyncio

import httpx2


class Valve(httpx2.AsyncHTTPTransport):
    """Sits between the SDK and the fake. Each response stops after its last delta, until the test lets it go on."""

    def __init__(self):
        super().__init__()
        self.passes = asyncio.Semaphore(0)

    async def handle_async_request(self, request):
        response = await super().handle_async_request(request)
        frames = (await response.aread()).split(b"\n\n")
        last = max(place for place, frame in enumerate(frames) if b"content_block_delta" in frame) + 1

        async def body():
            yield b"\n\n".join(frames[:last]) + b"\n\n"
            await self.passes.acquire()
            yield b"\n\n".join(frames[last:])

        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=body())


async def held(stead, agent, script, api=None, **body):
    valve = Valve()
    stead.model.script(script)
    await stead.serve(agent, http_client=httpx2.AsyncClient(transport=valve))
    return await (api or stead).submit(agent, **body), valve.passes
