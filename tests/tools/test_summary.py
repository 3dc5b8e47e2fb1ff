from decimal import Decimal
from enum import Enum

import pytest

from stead import tool
from stead.tools.bound_tool import BoundTool


class Speed(Enum):
    slow = "by sea"


@pytest.mark.parametrize(
    ("template", "shown"),
    [
        ("{speed}", "by sea"),
        ("{speed.name}", "slow"),
        ("{items}", "kettle, lid"),
        ("{items[0]}", "kettle"),
        ("{sizes}", "kettle: (20, 30)"),
        ("${usd} or ${usd:.1f}", "$12.00 or $12.0"),
    ],
)
def test_summary_gives_arguments_in_plain_words(template, shown):
    @tool(effect="write", summary=template)
    def ship(speed: Speed, items: list[str], sizes: dict[str, list[int]], usd: Decimal) -> None: ...

    arguments = {"speed": "by sea", "items": ["kettle", "lid"], "sizes": {"kettle": [20, 30]}, "usd": "12.00"}
    bound = BoundTool(ship)

    assert bound.examine(arguments).summary == shown
