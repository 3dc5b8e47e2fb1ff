import pytest

from stead.core.handoff import write_handoff
from stead.core.records import Effect, Ending


@pytest.mark.parametrize(
    ("outcomes", "offered"),
    [([], False), (["failed", "undone"], False), (["failed", "done"], True), (["partial"], True)],
)
def test_undo_is_brought_up_only_when_something_changed(outcomes, offered):
    call = {"id": "e", "run_id": "r", "step": 1, "tool": "refund", "arguments": {}, "idempotency_key": "k"}
    effects = [Effect(**call, outcome=outcome) for outcome in outcomes]

    handoff = write_handoff(Ending(reason="cancelled"), None, [], effects, [])

    assert handoff.decision_needed.startswith("Decide whether to go on")
    assert ("undo" in handoff.decision_needed) is offered
