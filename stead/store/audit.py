"""A run's exact record: what it was given, what it asked for, and who allowed it."""

import json
import re
from typing import Any

from pydantic import BaseModel, Field

from stead.core import blocks
from stead.core.calls import Call, error_message, split_comments
from stead.core.instructions import with_instructions
from stead.core.records import Approval, Event, Review, Run
from stead.core.tool_names import PROPOSE_PLAN, READ_RESULT
from stead.files.file import as_attachment
from stead.store import approvals, calls, files, instructions, reviews, runs, transcript, views
from stead.store.database import Connection, Database
from stead.store.runs import RunRow
from stead.threads import off_loop

_HANDLE = re.compile(rf'{READ_RESULT}\(handle="(\w+)"\)')


class AuditedReply(BaseModel):
    step: int
    content: list[dict[str, Any]]


class AuditedCall(BaseModel):
    step: int
    index: int
    plan_step: int | None
    tool: str
    version: str
    arguments: dict[str, Any]
    error: str | None
    text: str | None = Field(description="The whole result, or the error's message.")
    media: list[dict[str, Any]]
    review_id: str | None
    effect_id: str | None


class Audit(BaseModel):
    run: Run
    key_id: str = Field(description="The key that submitted it.")
    agent_version: str | None
    prompt: dict[str, Any] | None = Field(description="The model, system prompt and tools that the run froze.")
    untrusted: bool
    attachments: list[dict[str, str]] = Field(default=[], description="Those of its goal, as a submission takes them.")
    tools: list[str] | None
    replies: list[AuditedReply]
    calls: list[AuditedCall]
    reviews: list[Review]
    approvals: dict[str, list[Approval]] = Field(
        description="By review: everyone who approved it, also before an edit or a rejection."
    )
    messages: list[dict[str, Any]] = Field(
        description="What this run added to the transcript, after what a fork copied."
    )
    events: list[Event]
    children: list["Audit"]


async def audit(db: Database, run_id: str, tenant: str | None) -> Audit:
    view = await views.run(db, run_id, tenant)
    children = [await audit(db, child, tenant) for child in view.children]
    async with db.connection() as connection:
        attached = await files.with_goal(connection, run_id)
    attachments = [await off_loop(as_attachment, await files.load(db, file)) for file in attached]
    async with db.connection() as connection:
        run = await runs.get(connection, run_id)
        prompt = await _frozen_prompt(connection, run)
        select = "SELECT step, body FROM messages WHERE conversation_id = $1 AND run_id = $2 ORDER BY seq"
        messages = await connection.fetch(select, run.conversation_id, run.id)
        copied = "SELECT body FROM messages WHERE conversation_id = $1 AND run_id IS NULL ORDER BY seq"
        inherited = [record["body"] for record in await connection.fetch(copied, run.id)]
        events = await views.events(connection, run_id, 0, 2**31 - 1)
        own_reviews = [review for review in await reviews.of_runs(connection, [run_id]) if review.run_id == run_id]
        given = await approvals.of_reviews(connection, [review.id for review in own_reviews])
        # A compaction copies the latest reply into the new segment.
        summaries = {event.model_dump()["step"] for event in events if event.type == "compacted"}
        return Audit(
            run=view,
            key_id=run.key_id,
            agent_version=run.version,
            prompt=prompt,
            untrusted=run.untrusted,
            attachments=attachments,
            tools=run.tools,
            replies=[
                AuditedReply(step=step, content=body["content"])
                for step, body in messages
                if body["role"] == "assistant" and step not in summaries
            ],
            calls=[await _audited(connection, run, call) for call in await calls.of_run(connection, run_id)],
            reviews=own_reviews,
            approvals={review.id: given.get(review.id, review.approvals) for review in own_reviews if review.approvals},
            messages=[*inherited, *(body for _, body in messages)],
            events=events,
            children=children,
        )


async def _frozen_prompt(connection: Connection, run: RunRow) -> dict[str, Any] | None:
    prompt_hash = run.progress.opening.prompt
    if not prompt_hash:
        return None
    stored = await transcript.load_prompt(connection, prompt_hash)
    if not stored:
        return None
    frozen = json.loads(stored)
    if written := await instructions.load(connection, run.id):
        frozen["system"] = with_instructions(frozen["system"], written)
    return {name: frozen[name] for name in ("model", "system", "tools")}


async def _audited(connection: Connection, run: RunRow, call: Call) -> AuditedCall:
    text = await _whole_text(connection, run, call)
    media = [block for block in call.result or () if block["type"] != "text"]
    shared = {name: getattr(call, name) for name in AuditedCall.model_fields if name not in ("text", "media")}
    return AuditedCall(**shared, text=text, media=media)


async def _whole_text(connection: Connection, run: RunRow, call: Call) -> str | None:
    """Return a call's whole result, or its error's message, without what Stead added for the model."""
    if call.result and call.result[0]["type"] != "text":
        return ""  # Only files. Any text after them is Stead's own notice.
    if call.tool == PROPOSE_PLAN:
        return blocks.said(call.result or ())
    result, _ = split_comments(call.result)
    texts = blocks.texts(result)
    if not texts:
        return None
    if call.error:
        return error_message(call)
    # A long result was cut for the model, and the notice after it holds the handle of the whole.
    if len(texts) > 1 and (handle := _HANDLE.search(texts[-1])):
        stored = await transcript.load_result(connection, run, handle[1])
        if stored:
            _, whole = stored
            return whole
    return blocks.unfenced(texts[0])
