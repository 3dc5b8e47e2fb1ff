"""What a run may spend, what it has spent, and what its next model call may cost."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from decimal import ROUND_DOWN, ROUND_UP, Decimal
from typing import TYPE_CHECKING, Annotated, Any, Self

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
Amount = Decimal | float | str
"""The forms in which a constructor takes money. The attribute is always a `Decimal`."""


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

    if TYPE_CHECKING:
        # Type checkers would otherwise accept only the attributes' own types, and not the forms that pydantic converts.
        def __init__(
            self,
            *,
            steps: int = ...,
            tool_calls: int = ...,
            tokens: int = ...,
            usd: Amount | None = ...,
            seconds: Duration = ...,
        ) -> None: ...


def wider_caps(asked: Budget, base: Budget) -> list[str]:
    """List the caps that `asked` sets and that are wider than the base's. None is the widest."""
    wider = []
    for name in sorted(asked.model_fields_set):
        asked_cap = getattr(asked, name)
        base_cap = getattr(base, name)
        if base_cap is not None and (asked_cap is None or asked_cap > base_cap):
            wider.append(name)
    return wider


def overlaid(asked: Budget, base: Budget) -> Budget:
    """Make a budget of the caps that `asked` sets, and the base's for the rest."""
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


def edit_shortfall(
    edited: Budget, current: Budget, used: Usage, seconds: float, exhausted: Collection[str]
) -> str | None:
    """Why a run could not go on under a budget that a reviewer has edited, or None. It has worked for `seconds`."""
    for cap in exhausted:
        if getattr(edited, cap) <= getattr(current, cap):
            return f"{cap}: must be more than {getattr(current, cap)}, which has run out"
    for cap in ("steps", "tool_calls", "tokens", "usd"):
        new = getattr(edited, cap)
        spent = getattr(used, cap)
        if new == getattr(current, cap) or new is None:
            continue
        if new < spent or (new == spent and cap != "tool_calls"):  # A run can finish with no more calls.
            return f"{cap}: must be more than the {Decimal(spent).normalize():f} already spent"
    if edited.seconds != current.seconds and edited.seconds <= seconds:
        return f"seconds: must be more than the {seconds:.1f} already spent"
    return None


def unspent(budget: Budget, used: Usage, seconds_used: float) -> tuple[Budget, list[str]]:
    """What a run has left of its budget, and the caps of which that is too little for another step."""
    left: dict[str, Any] = {
        "steps": budget.steps - used.steps,
        "tokens": budget.tokens - used.tokens,
        "seconds": round(budget.seconds - seconds_used, 3),
    }
    if budget.usd is not None:
        left["usd"] = budget.usd - used.usd
    spent = [cap for cap, amount in left.items() if amount <= 0]
    left["tool_calls"] = max(budget.tool_calls - used.tool_calls, 0)
    return budget.model_copy(update=left), spent


class Price(BaseModel):
    """USD per million tokens. Cache reads default to a tenth of `input`, and cache writes to 1.25 times it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    input: Money
    output: Money
    cache_read: Money | None = None
    cache_write: Money | None = None

    if TYPE_CHECKING:

        def __init__(
            self, *, input: Amount, output: Amount, cache_read: Amount | None = ..., cache_write: Amount | None = ...
        ) -> None: ...


def _cost(price: Price, usage: Usage, hour_cache_tokens: int) -> Decimal:
    read = price.input / 10 if price.cache_read is None else price.cache_read
    write = price.input * Decimal("1.25") if price.cache_write is None else price.cache_write
    usd = (
        usage.input_tokens * price.input
        + usage.output_tokens * price.output
        + usage.cache_read_tokens * read
        + usage.cache_write_tokens * write
        + min(hour_cache_tokens, usage.cache_write_tokens) * max(price.input * 2 - write, Decimal(0))
    ) / 1_000_000
    # A price such as 1/3 has more digits than `Money` holds.
    if usd % _FINEST != 0:
        return usd.quantize(_FINEST, ROUND_UP)
    return usd


class Tariff(BaseModel):
    """A model's prices by prompt size: the last tier that a prompt exceeds prices the whole request."""

    tiers: list[tuple[int, Price]]
    hour_cache: bool = False
    """Requests ask for the one-hour cache, a write to which costs twice the input price."""

    @classmethod
    def flat(cls, price: Price | None) -> Self:
        """Make a tariff with one price for any prompt. Without a price, calls cost nothing."""
        return cls(tiers=[(0, price or Price(input=Decimal(0), output=Decimal(0)))])

    def cost(self, usage: Usage, hour_cache_tokens: int = 0) -> Decimal:
        for start, price in reversed(self.tiers):
            if usage.prompt_tokens > start:
                return _cost(price, usage, hour_cache_tokens)
        _, first_price = self.tiers[0]
        return _cost(first_price, usage, hour_cache_tokens)

    def worst(self, prompt: int, reply: int) -> Usage:
        """The most that a call with this many prompt and reply tokens can use, however the cache behaves."""
        ways = ("input_tokens", "cache_write_tokens", "cache_read_tokens")
        for_an_hour = prompt if self.hour_cache else 0
        usd = max(self.cost(Usage.model_validate({way: prompt, "output_tokens": reply}), for_an_hour) for way in ways)
        return Usage(input_tokens=prompt, output_tokens=reply, usd=usd)


@dataclass(frozen=True)
class RemainingBudget:
    """What is left to spend. None is no cap."""

    tokens: int | None = None
    usd: Decimal | None = None

    def lacks(self, need: Usage) -> str | None:
        """Name the cap that leaves too little for `need`, or return None when it fits."""
        if self.tokens is not None and need.tokens > self.tokens:
            return "tokens"
        if self.usd is not None and need.usd > self.usd:
            return "usd"
        return None


def remaining_budget(budget: Budget, used: Usage, day_left: Decimal | None = None) -> RemainingBudget:
    usd_caps = []
    if budget.usd is not None:
        usd_caps.append(budget.usd - used.usd)
    if day_left is not None:
        usd_caps.append(day_left)
    return RemainingBudget(budget.tokens - used.tokens, min(usd_caps, default=None))


def largest_reply(room: RemainingBudget, tariff: Tariff, prompt: int, wanted: int, *, hold_back: bool) -> int | None:
    """The largest `max_tokens`, up to `wanted`, whose worst case fits. None when no useful reply does.

    With `hold_back`, a closing account over the grown prompt must still fit afterwards.
    """

    def fits(reply: int) -> bool:
        return room.lacks(need(tariff, prompt, reply, hold_back=hold_back)) is None

    low = min(SMALLEST_REPLY, wanted)
    high = wanted
    if fits(high):
        return high
    if not fits(low):
        return None
    while high - low > 1:
        middle = (low + high) // 2
        if fits(middle):
            low = middle
        else:
            high = middle
    return low


def need(tariff: Tariff, prompt: int, reply: int, *, hold_back: bool) -> Usage:
    """Work out the most that a model call can use. With `hold_back`, add a closing account after it."""
    call = tariff.worst(prompt, reply)
    if not hold_back:
        return call
    return call + tariff.worst(prompt + reply + NOTICE_TOKENS, CLOSING_TOKENS)


def carve(parent: Budget, used: Usage, promised: list[Budget], unstarted: int, own: Budget) -> Budget | None:
    """Work out one child's budget: its own, or an equal share of what is left if that is less.

    The parent keeps a share too. Returns None when too little is left to start the child.
    """

    def share(cap: str) -> Any:
        left = getattr(parent, cap) - getattr(used, cap) - sum(getattr(budget, cap) for budget in promised)
        shares = unstarted + 1
        equal_share = left // shares
        if cap == "usd":  # Only money comes in fractions.
            equal_share = (left / shares).quantize(Decimal("1e-9"), ROUND_DOWN)
        own_cap = getattr(own, cap)
        if own_cap is None:
            return equal_share
        return min(equal_share, own_cap)

    caps = {cap: share(cap) for cap in ("steps", "tool_calls", "tokens", "usd") if getattr(parent, cap) is not None}
    if caps["steps"] < 1 or caps["tokens"] < 1 or min(caps.values()) < 0:
        return None
    return own.model_copy(update=caps)
