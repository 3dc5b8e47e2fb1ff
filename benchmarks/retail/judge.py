"""Compares what a task did with what the data says that it should."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from benchmarks.retail.backend import Receipt
from benchmarks.retail.people import Story
from benchmarks.retail.shop import Json

LOST = "not_happened"
"""The error of a write whose worker died before the shop acted on it."""

_UPSTREAM_BUG = re.compile(r"\.items\.\d+\.(price|options\..+)$")


def differences(found: Any, expected: Any, path: str = "") -> Iterator[str]:
    """Where two values differ. The data holds sums such as 0.20999999999999375, so numbers get a millionth."""
    if isinstance(found, list) and isinstance(expected, list):
        found, expected = dict(enumerate(found)), dict(enumerate(expected))
    if isinstance(found, dict) and isinstance(expected, dict):
        for key in found | expected:
            yield from differences(found.get(key, ...), expected.get(key, ...), f"{path}.{key}")
    elif isinstance(found, int | float) and isinstance(expected, int | float):
        if not math.isclose(found, expected, rel_tol=0, abs_tol=1e-6):
            yield path
    elif found != expected:
        yield path


def excused(task: Json, path: str) -> bool:
    """Upstream gives every modified item the last one's price and options. Nothing else may differ."""
    return bool(task["upstream_variant_bug"] and _UPSTREAM_BUG.search(path))


def departures(story: Story, receipts: list[Receipt], writes: set[str]) -> Iterator[str]:
    """Where the calls and their results are not the ground truth's, or a write was not approved and made once."""
    actions = story.task["actions"]
    calls = [call for audit in story.audits for call in audit["calls"] if call["error"] != LOST]
    asked = [(action["name"], action["arguments"]) for action in actions]
    if [(call["tool"], call["arguments"]) for call in calls] != asked:
        yield "the calls are not the ground truth's"
        return
    # A write that the shop refused did nothing, so it may be sent again.
    made = [(receipt.tool, receipt.arguments) for receipt in receipts if "result" in receipt.answer]
    if made != [(each["name"], each["arguments"]) for each in actions if each["name"] in writes and "result" in each]:
        yield "the shop did not get each write once"
    approved = {each["id"] for audit in story.audits for each in audit["reviews"] if _approved(each)}
    for number, (call, action) in enumerate(zip(calls, actions, strict=True), start=1):
        if call["tool"] in writes and call["review_id"] not in approved:
            yield f"call {number} was not approved"
        if call["error"] != ("tool_error" if "error" in action else None):
            yield f"call {number} gave {call['error'] or 'no error'}: {call['text'][:200]}"
        elif "result" in action:
            result = call["text"] if isinstance(action["result"], str) else json.loads(call["text"])
            paths = differences(result, action["result"], "result")
            yield from (f"call {number} differs at {path}" for path in paths if not excused(story.task, path))


def _approved(review: Json) -> bool:
    return (review["decision"] or {}).get("verdict") == "approve"
