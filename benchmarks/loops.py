"""How many real runs the default loop detector would have stopped.

Usage: python benchmarks/loops.py FOLDER, where FOLDER holds the call sequences as .jsonl files.
"""

import json
import sys
from pathlib import Path

from stead.core.loops import Loops, Seen, inspect, window


def is_stopped(calls: list[list], rules: Loops) -> bool:
    seen = [Seen(step, tool, f"{call}/{result}") for step, (tool, call, result) in enumerate(calls)]
    findings = (inspect(seen[:end][-window(rules) :], rules) for end in range(1, len(seen) + 1))
    return any(finding and finding.kind != "repeating" for finding in findings)


def main(folder: Path) -> None:
    runs = [json.loads(line) for path in sorted(folder.rglob("*.jsonl")) for line in path.read_text().splitlines()]
    groups = {
        "successful": [run for run in runs if run["success"]],
        "never finished": [run for run in runs if run.get("finished") is False],
    }
    for name, group in groups.items():
        stopped = sum(is_stopped(run["calls"], Loops()) for run in group)
        print(f"{name}: stopped {stopped} of {len(group)} ({stopped / len(group):.1%})")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
