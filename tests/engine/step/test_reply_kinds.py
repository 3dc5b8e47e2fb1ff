"""How a reply is sorted."""

import pytest

from stead.core import blocks
from stead.engine.step.replies import ReplyKind, kind_of
from stead.model.protocol import Reply, Stop

WORDS = blocks.text("Hello.")
CALL = blocks.tool_use("toolu", "refund", {})
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "s"}

TABLE = [
    ("step", Stop.FINISHED, [WORDS, CALL], ReplyKind.CALLS),
    ("step", Stop.PAUSED, [CALL], ReplyKind.CALLS),
    ("step", Stop.FINISHED, [THOUGHT, WORDS], ReplyKind.ANSWER),
    ("step", Stop.PAUSED, [THOUGHT], ReplyKind.PAUSE),
    ("step", Stop.COMPACTED, [WORDS], ReplyKind.SERVER_COMPACTION),
    ("step", Stop.FINISHED, [THOUGHT], ReplyKind.EMPTY),
    ("step", Stop.PAUSED, [], ReplyKind.EMPTY),
    ("step", Stop.OUT_OF_TOKENS, [CALL], ReplyKind.CUT_OFF),
    ("step", Stop.UNUSABLE, [CALL], ReplyKind.CUT_OFF),
    ("step", Stop.REFUSED, [CALL], ReplyKind.REFUSAL),
    ("step", Stop.OUT_OF_CONTEXT, [CALL], ReplyKind.OVERFLOW),
    ("summary", Stop.OUT_OF_CONTEXT, [WORDS], ReplyKind.OVERFLOW),
    ("summary", Stop.REFUSED, [CALL], ReplyKind.SUMMARY),
    ("critic", Stop.OUT_OF_CONTEXT, [WORDS], ReplyKind.VERDICT),
    ("closing", Stop.FINISHED, [CALL], ReplyKind.CLOSING_ACCOUNT),
]


@pytest.mark.parametrize(("purpose", "stop", "content", "expected"), TABLE)
def test_kind_of(purpose, stop, content, expected):
    assert kind_of(purpose, Reply(stop=stop, stop_reason="", blocks=content)) is expected


def test_table_covers_every_kind():
    assert {row[-1] for row in TABLE} == set(ReplyKind)
