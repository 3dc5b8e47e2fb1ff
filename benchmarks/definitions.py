"""Registers each of BFCL's real tool definitions, and makes its valid and its invalid calls through the service.

Usage: python -m benchmarks.definitions TOOLS.jsonl
"""

import asyncio
import json
import sys
from collections import Counter
from pathlib import Path

from jsonschema import Draft202012Validator

from benchmarks.rig import service
from stead import Budget, Tool
from stead.testing import Call, Reply
from tests.harness import make_agent

BATCH = 30


def declare(number, definition):
    """Names repeat in the data, so each gets its line's number."""
    return Tool.from_schema(
        name=f"{definition['name']}-{number}",
        description=definition["description"],
        input_schema=definition["input_schema"],
        handler=lambda ctx, arguments: arguments,
        effect="read",
        trusted=True,
    )


def names_the_field(schema, arguments, said):
    errors = list(Draft202012Validator(schema).iter_errors(arguments))
    return any(str(error.path[0]) in said if error.path else error.message in said for error in errors)


async def main(path):
    definitions = [json.loads(line) for line in path.read_text().splitlines()]
    tools = [declare(number, definition) for number, definition in enumerate(definitions)]
    tally = Counter()
    async with service() as stead:
        for start in range(0, len(tools), BATCH):
            calls = []
            for tool, definition in zip(tools[start : start + BATCH], definitions[start:], strict=False):
                calls += [(tool, call["input"], True) for call in definition["valid_calls"]]
                calls += [(tool, call["input"], False) for call in definition["rejected_calls"]]
            results = []
            steps = [
                Reply(*(Call(t.name, given) for t, given, _ in calls[at : at + 50])) for at in range(0, len(calls), 50)
            ]

            def script(request, steps=steps, results=results):
                results.extend(request.results)
                return [*steps, "Done."][request.turn]

            agent = make_agent(
                *tools[start : start + BATCH], loops=None, budget=Budget(tool_calls=1000), max_tokens=32000
            )
            await stead.play(agent, script)
            await stead.stop_workers()
            for (tool, arguments, valid), result in zip(calls, results, strict=True):
                if valid:
                    tally.update(valid=1, ran=not result.is_error and json.loads(result.text) == arguments)
                elif result.is_error:
                    said = json.loads(result.text).get("message", "")
                    tally.update(refused=1, named=names_the_field(tool.input_schema, arguments, said))
                else:
                    fits = Draft202012Validator(tool.input_schema).is_valid(json.loads(result.text))
                    tally.update(misspelled=1, mended=fits)
    print(f"registered {len(tools)}; {tally['ran']} of {tally['valid']} valid calls ran;", end=" ")
    print(f"{tally['mended']} of {tally['misspelled']} misspelled calls ran with valid arguments;", end=" ")
    print(f"{tally['named']} of {tally['refused']} refused calls got an error that names the field")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    asyncio.run(main(Path(sys.argv[1])))
