"""Keeps a long file's text under a handle, and sees to it that the run can read it there."""

import json

from stead.core.text import digest, dumps
from stead.core.tool_names import READ_RESULT
from stead.engine.services import Services
from stead.store import transcript
from stead.store.runs import RunTx


async def save(services: Services, tx: RunTx, handle: str, source: str | None, text: str) -> str:
    """Store a text, and return the sentence that tells the model how to read it."""
    await transcript.save_result(tx, handle, source, text)
    await _offer_reading(services, tx)
    return f'Page through or search the rest with {READ_RESULT}(handle="{handle}").'


async def keep_readable(services: Services, tx: RunTx) -> None:
    """For a run that has just frozen its prompt, and whose transcript may hold handles from before it began."""
    agent = services.deployed(tx.run).agent
    if agent.tools or agent.agents or not tx.run.progress.transcript.next_message:
        return
    if await transcript.has_results(tx.connection, tx.run):
        await _offer_reading(services, tx)


async def _offer_reading(services: Services, tx: RunTx) -> None:
    """Add the tool that reads a handle to the run's prompt. An agent with no tools is not offered it until now."""
    opening = tx.run.progress.opening
    assert opening.prompt
    stored = await transcript.load_prompt(tx.connection, opening.prompt)
    assert stored
    prompt = json.loads(stored)
    if any(tool["name"] == READ_RESULT for tool in prompt["tools"]):
        return
    prompt["tools"].append(services.runtime_tools.definition(READ_RESULT, services.deployed(tx.run).agent))
    body = dumps(prompt)
    opening.prompt = digest(body)
    await transcript.save_prompt(tx.connection, opening.prompt, body)
    tx.run.progress.transcript.drop_earlier_thinking()
