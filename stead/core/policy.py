"""Which calls ask a person, and who may answer."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from stead.core.ask import Ask
from stead.core.errors import Forbidden, Invalid, NotFound
from stead.core.records import AgentCard, Review, ReviewKind, Role, Ruling, Verdict
from stead.core.text import clean

EffectKind = Literal["read", "local", "write", "irreversible"]
ApprovalMode = Literal["auto", "always", "never"]

VERDICTS: dict[ReviewKind, tuple[Verdict, ...]] = {
    "call": ("approve", "reject"),
    "plan": ("approve", "reject"),
    "budget": ("approve", "reject"),
    "question": ("answer",),
    "outcome": ("happened", "not_happened"),
}


@dataclass(frozen=True)
class Caller:
    """The principal: who is calling, as proved. Every way in makes one, and every rule of access reads one."""

    key_id: str
    """The id of the key, the person or the token. Two callers are the same principal if this is the same."""
    name: str
    tenant: str
    roles: tuple[Role, ...]
    groups: tuple[str, ...] = ()
    operator: bool = False
    kind: Literal["key", "person", "token"] = "key"
    """Only a key may speak for someone else, with `by`. A token is an end user's, for one conversation."""
    agents: tuple[str, ...] | None = None
    """The only agents that a key may run and see, with whatever they delegate to. None for all."""
    expires_at: datetime | None = None

    def may_use(self, agent: str | None) -> bool:
        return self.agents is None or agent in self.agents

    def sees(self, card: AgentCard) -> bool:
        return self.may_use(card.name) and (self.operator or card.is_for(self.tenant))

    def check_new_key(self, agents: Sequence[str] | None, expires_at: datetime | None) -> None:
        """Refuse to make a key that reaches more agents, or lasts longer, than this one."""
        if self.agents is not None and (agents is None or not set(agents) <= set(self.agents)):
            raise Forbidden(f"agents: this key can make keys only for some of {', '.join(self.agents)}.")
        if self.expires_at and (expires_at is None or expires_at > self.expires_at):
            raise Forbidden(f"expires_at: this key can make only keys that expire by {self.expires_at.isoformat()}.")

    def require(self, *roles: Role) -> None:
        if not set(roles) & set(self.roles):
            raise Forbidden(f"This needs a key with the role {' or '.join(roles)}.")

    def administered(self, tenant: str | None) -> str:
        """The tenant that an admin's request is about: the key's own, unless the operator names another."""
        self.require("admin")
        if tenant and self.scope not in (None, tenant):
            raise NotFound("There is no such tenant.")
        return tenant or self.tenant

    @property
    def only_calls_of(self) -> str | None:
        """The one principal whose calls of gateways this one sees, or None for all."""
        return None if {"review", "admin"} & set(self.roles) else self.key_id

    @property
    def scope(self) -> str | None:
        """The one tenant that this key sees, or None for all."""
        return None if self.operator else self.tenant


@dataclass(frozen=True)
class Gate:
    asks: str | None = None
    """Why a person is asked."""
    waived: str | None = None
    """Why a person would have been asked, had the tool's author not said otherwise."""
    ask: Ask | None = None
    """Who is asked, if the tool's author said so."""
    for_taint_alone: bool = False
    """Nothing else asks, so vouched targets would let the call run."""


def gate(
    effect: EffectKind, outbound: bool, approval: ApprovalMode | Ask, taint: str | None, *, by_rule: bool = False
) -> Gate:
    """Decide whether a call must ask a person first, and why."""
    usual = "The tool's approval rule asks for this call." if by_rule else "The tool always asks."
    if isinstance(approval, Ask):
        return Gate(asks=clean(approval.why or usual), ask=approval)
    if approval == "always":
        return Gate(asks=usual)
    reasons = []
    if effect == "irreversible":
        reasons.append("The tool is irreversible.")
    if taint and (outbound or effect in ("write", "irreversible")):
        reasons.append(f"The run has read untrusted content, from {taint}.")
    why = " ".join(reasons) or None
    if approval == "never":
        return Gate(waived=why)
    return Gate(asks=why, for_taint_alone=why is not None and effect != "irreversible")


def is_restricted(review: Review) -> bool:
    """Whether it matters who decides, so that a raw signal will not do."""
    return bool(review.reviewers) or review.four_eyes or review.user or review.count > 1


def is_for_the_user(review: Review) -> bool:
    """Whether the conversation's own user is shown this review, and may decide it."""
    return review.user or (review.kind == "question" and not review.staff)


def in_its_groups(review: Review, groups: Collection[str]) -> bool:
    """Whether a member of these groups is among those whom the review asks, or to whom it has been escalated."""
    return not review.reviewers or review.reviewers in groups or review.escalated_to in groups


def decides_as_the_user(review: Review, caller: Caller) -> bool:
    """Whether a decision of a `user` review is the user's own, and not that of the group it was escalated to."""
    return review.user and not (review.escalated_to in caller.groups and "review" in caller.roles)


def check_decider(review: Review, by: str | None, caller: Caller | None, *, user: str | None, keys: list[str]) -> None:
    """Refuse someone who may not decide this review.

    `caller` is None for a raw signal. `user` and `keys` identify whoever submitted the run. A token has already been
    confined to its conversation.
    """
    if caller is None:
        if is_restricted(review):
            raise Forbidden("This review is restricted to certain people, so it must be decided through the API.")
        return
    if caller.kind != "key" and by not in (None, caller.name):
        raise Forbidden("Only an API key may name someone else with `by`. Leave it out.")
    if caller.kind == "token":
        if not is_for_the_user(review):
            raise Forbidden("This review is for staff to decide.")
        return
    if decides_as_the_user(review, caller):
        speaks_for_the_user = caller.kind == "key" or caller.key_id in keys
        if not (speaks_for_the_user and "submit" in caller.roles):
            raise Forbidden("The conversation's user confirms this, with its token or a key with the role submit.")
        return
    if is_for_the_user(review):
        caller.require("submit", "review")
    else:
        caller.require("review")
    if not in_its_groups(review, caller.groups):
        raise Forbidden(f"Only {describe_groups(review)} may decide this review.")
    if review.four_eyes and _is_the_submitter(review, by, caller, user, keys):
        raise Forbidden("This review needs a second person: whoever submitted the run may not decide it.")


def describe_groups(review: Review) -> str:
    names = " or ".join(repr(group) for group in (review.reviewers, review.escalated_to) if group)
    return f"a key or a person in the group {names}"


def _is_the_submitter(review: Review, by: str | None, caller: Caller, user: str | None, keys: list[str]) -> bool:
    if user is not None and (by or caller.name).strip().casefold() == user.strip().casefold():
        return True
    # One application key may serve many people if it names both of them, but a quorum counts only what is proved.
    names_both = caller.kind == "key" and by and user and review.count == 1
    return caller.key_id in keys and not names_both


def check_ruling(review: Review, ruling: Ruling, edit_problem: str | None = None) -> None:
    allowed = VERDICTS[review.kind]
    if ruling.verdict not in allowed:
        raise Invalid(f"A {review.kind} review takes the verdict {' or '.join(allowed)}.")
    if ruling.verdict == "approve" and review.link:
        raise Invalid("The user approves this by signing in at its `link`. Reject it to go on without that server.")
    if ruling.verdict == "answer" and not (ruling.text or "").strip():
        raise Invalid("An answer needs `text`.")
    if ruling.untrusted and ruling.verdict != "answer":
        raise Invalid("`untrusted` goes only with the verdict answer.")
    if ruling.stop and ruling.verdict != "reject":
        raise Invalid("`stop` goes only with the verdict reject.")
    if ruling.arguments is not None and (ruling.verdict != "approve" or review.input_schema is None):
        raise Invalid("`arguments` goes only with the verdict approve.")
    if edit_problem:
        raise Invalid(f"The edited arguments are not valid: {edit_problem}")
