"""The chaos agent, on a worker whose ledger is switched off: an interrupted write is just run again, with a new key."""

import uuid

from chaos.agents import agent as agent
from stead.core.ledger import Move
from stead.engine.ledger import driver, entries

_prepare = entries.prepare


async def _with_new_key(services, run, entry, **options):
    entry.idempotency_key = str(uuid.uuid4())
    return await _prepare(services, run, entry, **options)


entries.prepare = _with_new_key
driver.next_move = lambda *_, **__: Move.ATTEMPT
