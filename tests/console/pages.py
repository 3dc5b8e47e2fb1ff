"""Finding things on a page as a person would, and tools to review."""

from decimal import Decimal

from stead import tool
from stead.testing import Call, Reply
from tests.harness import make_agent, unique


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def field(within, name):
    return within.get_by_label(name, exact=True)


def card(page, review):
    return page.locator(f"[data-review={review['id']}]")


class Till:
    def __init__(self, **options):
        self.paid = []

        @tool(
            effect="irreversible", trusted=True, summary="Refund ${amount} on {order}", risk="It is final.", **options
        )
        def refund(order: str, amount: Decimal) -> str:
            """Send money back."""
            self.paid.append((order, amount))
            return f"Refunded ${amount}."

        @refund.undo
        def take_back(ctx, arguments, result):
            self.paid.remove((arguments["order"], arguments["amount"]))

        self.refund = refund
        self.agent = make_agent(refund)


def refund(order="A-17", amount=120):
    return Reply("It arrived broken.", Call("refund", order=order, amount=amount))


async def asked(stead, api, agent, *script, **body):
    """The first review of a new run of an agent that is being served."""
    goal = unique("Help")
    stead.model.script([*script, "Done."], match=goal)
    return await api.review(await api.submit(agent, goal, **body))
