"""What a run may spend, what it has spent, and what its next model call may cost."""

from dataclasses import dataclass
from datetime import timedelta
from decimal import ROUND_DOWN, ROUND_UP, Decimal
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, WithJsonSchema

CLOSING_TOKENS = 512
"""Output held back for the model's closing account. It may take more when more is left."""
SMALLEST_REPLY = 256
"""With less room than this for its reply, a model call is not worth making."""
NOTICE_TOKENS = 500
"""Room for the notice that asks for the closing account."""

_FINEST = Decimal("1e-15")
_AS_NUMBER = {"type": "number", "minimum": 0, "maximum": 10**9}
_AS_TEXT = {"type": "string", "pattern": r"^(0*[0-9]{1,9}(\.[0-9]{1,18})?|1000000000)$"}

Duration = float | timedelta


def to_seconds(value: Any) -> Any:
    return value.total_seconds() if isinstance(value, timedelta) else value


Money = Annotated[
    Decimal,
    Field(ge=0, le=10**9, decimal_places=18),
    AfterValidator(lambda amount: amount or Decimal(0)),  # A zero can carry any exponent.
    PlainSerializer(lambda amount: format(amount, "f"), return_type=str, when_used="json"),
    # Pydantic's own schema would let a string be negative, or over the cap.
    WithJsonSchema({"anyOf": [_AS_NUMBER, _AS_TEXT]}, mode="validation"),
]
Seconds = Annotated[float, Field(gt=0, le=10**8, allow_inf_nan=False), BeforeValidator(to_seconds)]


class Budget(BaseModel):
    """The most that one run may use. `steps` counts every model call, and `tokens` counts cached ones too.

    `usd=None` lifts the money cap, for a model that has no price. `seconds` stands still while a person is asked.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    steps: int = Field(default=50, ge=1, le=10**9)
    tool_calls: int = Field(default=200, ge=0, le=10**9)
    tokens: int = Field(default=5_000_000, ge=1, le=10**15)
    usd: Money | None = Decimal(5)
    seconds: Seconds = 1800


def wider_caps(asked: Budget, base: Budget) -> list[str]:
    """The caps that `asked` sets and that are wider than the base's."""
    pairs = {name: (getattr(asked, name), getattr(base, name)) for name in sorted(asked.model_fields_set)}
    return [name for name, (mine, its) in pairs.items() if its is not None and (mine is None or mine > its)]


def overlaid(asked: Budget, base: Budget) -> Budget:
    """The caps that `asked` sets, and the base's for the rest."""
    return base.model_copy(update={name: getattr(asked, name) for name in asked.model_fields_set})


class Usage(BaseModel):
    """What a run has used. `input_tokens` leaves out cache reads and writes, as Anthropic's does."""

    steps: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    usd: Money = Decimal(0)

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> Self:
        return self.model_copy(update={name: getattr(self, name) + getattr(other, name) for name in Usage.model_fields})


class Price(BaseModel):
    """USD per million tokens. Cache reads default to a tenth of `input`, and cache writes to 1.25 times it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    input: Money
    output: Money
    cache_read: Money | None = None
    cache_write: Money | None = None


def _cost(price: Price, usage: Usage) -> Decimal:
    read = price.input / 10 if price.cache_read is None else price.cache_read
    write = price.input * Decimal("1.25") if price.cache_write is None else price.cache_write
    usd = (
        usage.input_tokens * price.input
        + usage.output_tokens * price.output
        + usage.cache_read_tokens * read
        + usage.cache_write_tokens * write
    ) / 1_000_000
    # A price such as 1/3 has more digits than `Money` holds.
    return usd if usd % _FINEST == 0 else usd.quantize(_FINEST, ROUND_UP)


class Tariff(BaseModel):
    """A model's prices by prompt size: the last tier that a prompt exceeds prices the whole request."""

    tiers: list[tuple[int, Price]]

    @classmethod
    def flat(cls, price: Price | None) -> Self:
        """One price for any prompt. Without one, calls cost nothing."""
        return cls(tiers=[(0, price or Price(input=Decimal(0), output=Decimal(0)))])

    def cost(self, usage: Usage) -> Decimal:
        reached = [price for start, price in self.tiers if usage.prompt_tokens > start]
        return _cost(reached[-1] if reached else self.tiers[0][1], usage)

    def worst(self, prompt: int, reply: int) -> Usage:
        """The most that a call with this many prompt and reply tokens can use, however the cache behaves."""
        ways = ("input_tokens", "cache_write_tokens", "cache_read_tokens")
        usd = max(self.cost(Usage.model_validate({way: prompt, "output_tokens": reply})) for way in ways)
        return Usage(input_tokens=prompt, output_tokens=reply, usd=usd)


@dataclass(frozen=True)
class RemainingBudget:
    """What is left to spend. None is no cap."""

    tokens: int | None = None
    usd: Decimal | None = None

    def lacks(self, need: Usage) -> str | None:
        if self.tokens is not None and need.tokens > self.tokens:
            return "tokens"
        return "usd" if self.usd is not None and need.usd > self.usd else None


def remaining_budget(budget: Budget, used: Usage, day_left: Decimal | None = None) -> RemainingBudget:
    caps = [cap for cap in (None if budget.usd is None else budget.usd - used.usd, day_left) if cap is not None]
    return RemainingBudget(budget.tokens - used.tokens, min(caps, default=None))


def largest_reply(room: RemainingBudget, tariff: Tariff, prompt: int, wanted: int, *, hold_back: bool) -> int | None:
    """The largest `max_tokens`, up to `wanted`, whose worst case fits. None when no useful reply does.

    With `hold_back`, a closing account over the grown prompt must still fit afterwards.
    """

    def fits(reply: int) -> bool:
        return room.lacks(need(tariff, prompt, reply, hold_back=hold_back)) is None

    low, high = min(SMALLEST_REPLY, wanted), wanted
    if fits(high):
        return high
    if not fits(low):
        return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low


def need(tariff: Tariff, prompt: int, reply: int, *, hold_back: bool) -> Usage:
    call = tariff.worst(prompt, reply)
    return call + tariff.worst(prompt + reply + NOTICE_TOKENS, CLOSING_TOKENS) if hold_back else call


def carve(parent: Budget, used: Usage, promised: list[Budget], unstarted: int, own: Budget) -> Budget | None:
    """One child's budget: its own, or if that is less, an equal share of what is left. The parent keeps a share too."""

    def share(cap: str) -> Any:
        left = getattr(parent, cap) - getattr(used, cap) - sum(getattr(budget, cap) for budget in promised)
        part = (
            (left / (unstarted + 1)).quantize(Decimal("1e-9"), ROUND_DOWN) if cap == "usd" else left // (unstarted + 1)
        )
        return part if getattr(own, cap) is None else min(part, getattr(own, cap))

    caps = {cap: share(cap) for cap in ("steps", "tool_calls", "tokens", "usd") if getattr(parent, cap) is not None}
    if caps["steps"] < 1 or caps["tokens"] < 1 or min(caps.values()) < 0:
        return None
    return own.model_copy(update=caps)
