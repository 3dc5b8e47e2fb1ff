from stead import AsyncClient
from tests.harness import make_agent


async def test_printed_token_reads_the_conversation(stead, cli):
    run = await stead.play(make_agent(), ["Hello."])

    token = await cli("token", run["id"], "--seconds", "600", STEAD_URL=stead.url, STEAD_API_KEY=stead.key)

    async with AsyncClient(stead.url, token.strip()) as page:
        events = await page.events(run["id"], view="conversation")
    assert [event.type for event in events] == ["message", "message", "turn_ended"]
