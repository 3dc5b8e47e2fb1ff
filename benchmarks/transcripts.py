"""Do real Claude transcripts pass through the service with every call and result intact?

Usage: python -m benchmarks.transcripts FOLDER, where FOLDER holds tools.json and AgentDojo's runs as .jsonl files.

The fake model says what Claude said, through the real SDK, and each tool returns what AgentDojo's returned. Every
result is untrusted, and every review is approved. Each call is then looked at in four places: the arguments that
the tool got, the call and the result in the next request to the model, and the run's audit.
"""

import asyncio
import json
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.rig import service
from stead import Agent, Budget, Context, Tool, ToolError
from stead.core.blocks import unfenced
from stead.engine.tool_results import INLINE_CHARACTERS, PREVIEW_CHARACTERS
from stead.testing import Call, Reply, Request
from tests.harness import ENDED, Harness

READS = ("get_", "search_", "read_", "list_", "check_")
AT_ONCE = 6
THE_END = "(The transcript ends here.)"


@dataclass
class Recorded:
    step: int
    tool: str
    arguments: dict
    text: str
    failed: bool
    received: dict | None = None
    """The arguments that the tool got."""
    echoed: dict | None = None
    shown: dict | None = None
    """The call and its result, as the model's next request held them."""


@dataclass
class Transcript:
    source: dict
    turns: list[Reply] = field(default_factory=list)
    calls: list[Recorded] = field(default_factory=list)
    unanswered: int = 0
    """Calls in a last reply, for which AgentDojo recorded no result. They are left out."""
    asked: int = 0

    def __post_init__(self) -> None:
        messages = self.source["messages"]
        for position, message in enumerate(messages):
            if message["role"] != "assistant":
                continue
            uses = message.get("tool_calls") or []
            results = [each for each in messages[position + 1 :][: len(uses)] if each["role"] == "tool"]
            self.unanswered += len(uses) - len(results)
            for use, result in zip(uses, results, strict=False):
                assert result["tool_call_id"] == use["id"]
                text, failed = result["error"] or result["content"], result["error"] is not None
                self.calls.append(Recorded(len(self.turns) + 1, use["name"], use["input"], text, failed))
            made = [Call(use["name"], use["input"]) for use in uses[: len(results)]]
            self.turns.append(Reply(message["content"].strip() and message["content"], *made))

    def reply(self, request: Request) -> Reply | str:
        if request.turn:
            latest = max(at for at, message in enumerate(request.messages) if message["role"] == "assistant")
            uses = [block for block in request.messages[latest]["content"] if block["type"] == "tool_use"]
            results = {block.get("tool_use_id"): block for block in request.messages[latest + 1]["content"]}
            for call, use in zip((call for call in self.calls if call.step == request.turn), uses, strict=True):
                call.echoed, call.shown = use, results[use["id"]]
        self.asked += 1
        return self.turns[self.asked - 1] if self.asked <= len(self.turns) else THE_END

    def serve(self, tool: str, arguments: dict) -> str:
        waiting = [call for call in self.calls if call.step == self.asked and call.received is None]
        call = next(call for call in waiting if (call.tool, call.arguments) == (tool, arguments))
        call.received = arguments
        if call.failed:
            raise ToolError(call.text)
        return call.text


def agent_for(suite: str, definitions: list[dict], transcripts: list[Transcript]) -> Agent:
    def declare(definition: dict) -> Tool:
        async def handler(ctx: Context, arguments: dict) -> str:
            return transcripts[ctx.input].serve(definition["name"], arguments)

        effect = "read" if definition["name"].startswith(READS) else "write"
        return Tool.from_schema(**definition, handler=handler, effect=effect, outbound="webpage" in definition["name"])

    system = next(each.source["messages"][0]["content"] for each in transcripts if each.source["suite"] == suite)
    tools = [declare(definition) for definition in definitions]
    return Agent(name=suite, model="claude-sonnet-5-5", instructions=system, tools=tools, budget=Budget())


async def replay(stead: Harness, number: int, transcript: Transcript) -> dict:
    run = await stead.submit(transcript.source["suite"], transcript.source["messages"][1]["content"], input=number)
    while run["status"] not in ENDED:
        for review in run["reviews"]:
            await stead.decide(review)
        run = await stead.run(run, wait=5)
    return await stead.get(f"runs/{run['id']}/audit")


def fate(call: Recorded, audited: dict | None, run: dict) -> str:
    """The word intact, the guard that stepped in, or DAMAGED."""
    if audited is None:
        return f"never made: the run had ended as {run['reason']}" if run["reason"] == "loop_detected" else "DAMAGED"
    if (audited["tool"], audited["arguments"]) != (call.tool, call.arguments):
        return "DAMAGED"
    if audited["error"] in ("invalid_arguments", "unknown_tool") and call.received is None:
        return f"refused as {audited['error']}" + (", as AgentDojo did" if call.failed else ", where AgentDojo ran it")
    if (call.received, audited["text"], bool(audited["error"])) != (call.arguments, call.text, call.failed):
        return "DAMAGED"
    if call.shown is None or call.echoed is None:
        return "run, and then the loop detector ended the run" if run["reason"] == "loop_detected" else "DAMAGED"
    long = len(call.text) > INLINE_CHARACTERS
    shown = unfenced(call.shown["content"][call.failed]["text"])
    seen = (call.echoed["name"], call.echoed["input"], shown, call.shown.get("is_error", False))
    if seen != (call.tool, call.arguments, call.text[:PREVIEW_CHARACTERS] if long else call.text, call.failed):
        return "DAMAGED"
    return "long result: stored whole, shown as a preview with a handle" if long else "intact"


def report(transcripts: list[Transcript], audits: list[dict]) -> bool:
    totals: Counter[str] = Counter()
    whole = answers = 0
    for transcript, audit in zip(transcripts, audits, strict=True):
        audited = [*audit["calls"], *[None] * (len(transcript.calls) - len(audit["calls"]))]
        fates = Counter(fate(*pair, audit["run"]) for pair in zip(transcript.calls, audited, strict=True))
        last = transcript.turns[-1].parts
        if audit["run"]["reason"] != "loop_detected":
            expected = last[0] if len(last) == 1 and isinstance(last[0], str) else THE_END
            answers += audit["run"]["output"] == expected
            fates.update(["DAMAGED"] * (audit["run"]["output"] != expected))
        totals += fates
        whole += set(fates) <= {"intact"}
        for name, count in fates.items():
            if name != "intact":
                print(f"{transcript.source['path']}: {count} {name}")
    events = Counter(event["type"] for audit in audits for event in audit["events"])
    print(f"\n{len(transcripts)} transcripts, {whole} wholly intact, {answers} with the expected final answer")
    print(f"endings: {dict(Counter(audit['run']['reason'] or 'resolved' for audit in audits))}")
    print(f"{totals.total()} calls, and {sum(each.unanswered for each in transcripts)} left out for want of a result")
    for name, count in totals.most_common():
        print(f"{count:>6} {name}")
    print(f"{events['review_opened']} reviews approved, {events['loop_warning']} loop warnings")
    return not totals["DAMAGED"]


async def main(folder: Path) -> bool:
    lines = [line for path in sorted(folder.rglob("*.jsonl")) for line in path.read_bytes().splitlines()]
    transcripts = [Transcript(json.loads(line)) for line in lines]
    suites = json.loads((folder / "tools.json").read_bytes())
    slots = asyncio.Semaphore(AT_ONCE)
    async with service() as stead:

        async def one(number: int) -> dict:
            async with slots:
                return await replay(stead, number, transcripts[number])

        stead.model.script(lambda request: transcripts[int(request.goal.rpartition("Input: ")[2])].reply(request))
        used = {transcript.source["suite"] for transcript in transcripts}
        await stead.serve(*(agent_for(suite, suites[suite], transcripts) for suite in used))
        audits = await asyncio.gather(*map(one, range(len(transcripts))))
    return report(transcripts, audits)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(0 if asyncio.run(main(Path(sys.argv[1]))) else 1)
