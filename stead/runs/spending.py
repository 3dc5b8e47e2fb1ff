"""Reserves a model call's worst case before it is made, and charges what it used afterwards."""

from stead.core import events
from stead.core.budget import Usage
from stead.store import spend
from stead.store.runs import RunTx


async def reserve(tx: RunTx, reservation: str, worst: Usage) -> None:
    day = spend.day_of(tx.now)
    tx.run.progress.spending.reservation = reservation
    tx.run.progress.spending.reserved_on = day
    await spend.add_reservation(tx.connection, tx.run, reservation, day, worst)


def is_open(tx: RunTx, reservation: str) -> bool:
    """False once the run has ended, another worker has taken the step over, or the call has been charged."""
    return tx.run.progress.spending.reservation == reservation


async def charge(tx: RunTx, used: Usage) -> None:
    """Close the open reservation, and charge what its call used."""
    spending = tx.run.progress.spending
    spending.reservation = None
    await spend.delete_reservation(tx.connection, tx.run.id)
    tx.run.usage += used
    if used.usd:
        await spend.charge(tx.connection, tx.run, spending.reserved_on, used.usd)


async def charge_in_full(tx: RunTx) -> None:
    """Charge the whole open reservation, if there is one, for a call that broke off and reported no usage."""
    if tx.run.progress.spending.reservation:
        worst = await spend.reserved(tx.connection, tx.run.id)
        tx.emit(events.ModelInterrupted(charged=worst.model_dump(mode="json")))
        await charge(tx, worst)
