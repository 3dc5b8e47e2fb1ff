"""An outside system that accepts a call, and finishes it when the test says so."""

import threading

from pydantic import BaseModel

from stead import Context, Pending, tool
from stead.testing import Call, Reply
from tests.harness import unique
from tests.outside import until

PAY = Reply(Call("pay", to="ann"))


class Receipt(BaseModel):
    paid: int


class Bank:
    """Accepts every payment, under a key made of its payee."""

    def __init__(self, effect="write", options=None, **pending):
        self.prefix = unique("payment")
        self.contexts = []
        self.release = threading.Event()
        self.release.set()
        self.error = None

        @tool(effect=effect, **{"approval": "never", **(options or {})})
        def pay(ctx: Context, to: str) -> Receipt | Pending:
            """Pay someone."""
            self.contexts.append(ctx)
            assert self.release.wait(60)
            if self.error:
                raise self.error
            return Pending(self.key(to), **pending)

        self.pay = pay

    def key(self, to="ann"):
        return f"{self.prefix}/{to}"

    async def call_back(self, api, to="ann", expect=202, **body):
        return await api.post(f"callbacks/{self.key(to)}", expect=expect, **body)


async def pending(stead, run, count=1):
    return await until(stead, run, lambda now: [wait["kind"] for wait in now["waiting_for"]] == ["callback"] * count)
