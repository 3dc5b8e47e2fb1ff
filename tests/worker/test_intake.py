import asyncio
from types import SimpleNamespace

import pytest

from stead.worker import intake
from stead.worker.intake import Intake

SHARED, STICKY = SimpleNamespace(is_sticky=False), SimpleNamespace(is_sticky=True)


@pytest.fixture
def db(monkeypatch):
    monkeypatch.setattr(intake, "_LONGEST_WAIT", 600)
    return SimpleNamespace(borrowers=0)


async def test_worker_that_is_behind_goes_on_with_its_runs_and_takes_no_other_until_it_has_caught_up(db):
    slots = Intake(db, limit=2)
    in_use = SimpleNamespace(permit=await slots.reserve_slot(SHARED))
    slots.mark_slot_used(in_use)
    db.borrowers = 1

    another = asyncio.create_task(slots.reserve_slot(SHARED))
    await slots.reserve_slot(STICKY)
    await asyncio.sleep(0)
    assert not another.done()

    slots.release_slot(in_use)
    assert await another


async def test_worker_that_never_catches_up_still_takes_a_run_now_and_then(db, monkeypatch):
    monkeypatch.setattr(intake, "_LONGEST_WAIT", 0.05)
    db.borrowers = 100

    assert await Intake(db, limit=2).reserve_slot(SHARED)
