"""Tools and scripts for runs that go on until something stops them."""

import itertools

from stead import tool
from stead.testing import Call, Reply

ACCOUNT = "I looked things up, and the rest is left."


@tool(effect="read", trusted=True)
async def look(n: int, size: int = 0) -> str:
    """Look something up."""
    return f"found {n} ".ljust(size, "x")


def is_closing(request):
    return "The budget has run out" in request.text


def is_summary(request):
    return "replaced by your summary" in request.text


def endless(size=0, steps=None, **reply):
    """A script that makes a new call at every step, and answers after `steps` of them. Compaction does not reset it."""
    numbers = itertools.count(1)

    def answer(request):
        if is_closing(request):
            return ACCOUNT
        if is_summary(request):
            return Reply("The summary.", **reply)
        n = next(numbers)
        return Reply("Done.", **reply) if steps and n > steps else Reply(Call("look", n=n, size=size), **reply)

    return answer


def ending(run):
    return run["status"], run["reason"]


def tokens(usage):
    """All the tokens in a run's usage."""
    return sum(count for name, count in usage.items() if name.endswith("_tokens"))
