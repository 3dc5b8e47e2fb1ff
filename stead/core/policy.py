"""Which calls ask a person, and who may answer."""

from dataclasses import dataclass
from typing import Literal

from stead.core.errors import Forbidden, Invalid, NotFound
from stead.core.records import Review, ReviewKind, Role, Ruling, Verdict

EffectKind = Literal["read", "local", "write", "irreversible"]
Approval = Literal["auto", "always", "never"]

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
    def scope(self) -> str | None:
        """The one tenant that this key sees, or None for all."""
        return None if self.operator else self.tenant


@dataclass(frozen=True)
class Gate:
    asks: str | None = None
    """Why a person is asked."""
    waived: str | None = None
    """Why a person would have been asked, had the tool's author not said otherwise."""


def gate(effect: EffectKind, outbound: bool, approval: Approval, taint: str | None, *, by_rule: bool = False) -> Gate:
    """Decide whether a call must ask a person first, and why."""
    if approval == "always":
        if by_rule:
            return Gate(asks="The tool's approval rule asks for this call.")
        return Gate(asks="The tool always asks.")
    reasons = []
    if effect == "irreversible":
        reasons.append("The tool is irreversible.")
    if taint and (outbound or effect in ("write", "irreversible")):
        reasons.append(f"The run has read untrusted content, from {taint}.")
    why = " ".join(reasons) or None
    if approval == "never":
        return Gate(waived=why)
    return Gate(asks=why)


def is_for_the_user(review: Review) -> bool:
    """Whether the conversation's own user is shown this review, and may decide it."""
    return review.kind == "question" and not review.staff


def check_decider(review: Review, by: str | None, caller: Caller | None, *, user: str | None, keys: list[str]) -> None:
    """Refuse someone who may not settle this review.

    `caller` is None for a raw signal. `user` and `keys` identify whoever submitted the run.
    """
    if caller is None:
        if review.reviewers or review.four_eyes:
            raise Forbidden("This review is restricted to certain people, so it must be decided through the API.")
        return
    if caller.kind == "token":
        if not is_for_the_user(review):
            raise Forbidden("This review is for staff to decide.")
        return
    if is_for_the_user(review):
        caller.require("submit", "review")
    else:
        caller.require("review")
    if review.reviewers and review.reviewers not in caller.groups:
        raise Forbidden(f"Only a key in the group {review.reviewers!r} may decide this review.")
    if review.four_eyes:
        same_person = user is not None and (by or caller.name).strip().casefold() == user.strip().casefold()
        # One application key may serve many people, but only if it names both of them.
        same_key = caller.key_id in keys and not (by and user)
        if same_person or same_key:
            raise Forbidden("This review needs a second person: whoever submitted the run may not decide it.")


def check_ruling(review: Review, ruling: Ruling, edit_problem: str | None = None) -> None:
    allowed = VERDICTS[review.kind]
    if ruling.verdict not in allowed:
        raise Invalid(f"A {review.kind} review takes the verdict {' or '.join(allowed)}.")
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
