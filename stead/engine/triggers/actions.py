"""What a handler can ask for. It is stored as JSON before it is done, so that it is done once."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError, model_validator
from pydantic_core import to_jsonable_python

from stead.core.budget import Budget
from stead.core.errors import Invalid
from stead.core.policy import Caller
from stead.core.schema import explain
from stead.core.text import describe, json_problem
from stead.engine.services import Services
from stead.files.file import File, as_attachment
from stead.runs import callbacks, submitting
from stead.runs.idempotency import internal_key
from stead.runs.requests import Submission
from stead.store.inbound_deliveries import Claim
from stead.triggers.handlers import Callback, Submit


@dataclass(frozen=True)
class Submitting:
    body: Submission

    @property
    def user(self) -> str | None:
        return self.body.user

    async def carry_out(self, services: Services, claim: Claim) -> str | None:
        key = internal_key("delivery", claim.id)
        return await submitting.submit(services.db, services.temporal, _caller(claim), self.body, key, None)


class CallingBack(BaseModel):
    key: str
    result: Any
    error: str | None = Field(min_length=1)

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        if self.result is not None and self.error is not None:
            raise ValueError("give either `result` or `error`")
        return self

    @property
    def user(self) -> str | None:
        return None

    async def carry_out(self, services: Services, claim: Claim) -> str | None:
        return await callbacks.settle(
            services.db,
            services.temporal,
            claim.tenant,
            self.key,
            result=self.result,
            error=self.error,
            key_id=_caller(claim).key_id,
        )


Action = Submitting | CallingBack


def to_json(returned: object, agent: str) -> dict[str, Any]:
    """Raises `Invalid` for a value that a handler may not return."""
    if isinstance(returned, Submit):
        fields = {**vars(returned), "agent": returned.agent or agent}
        if isinstance(returned.budget, Budget):
            fields["budget"] = returned.budget.model_dump(mode="json", exclude_unset=True)
        if isinstance(returned.attachments, list | tuple):
            attached = returned.attachments
            fields["attachments"] = [as_attachment(each) if isinstance(each, File) else each for each in attached]
        return {"submit": _plain(fields)}
    if isinstance(returned, Callback):
        return {"callback": _plain(vars(returned))}
    raise Invalid(f"The handler returned a {type(returned).__name__}. It must return a Submit, a Callback or None.")


def from_json(stored: dict[str, Any]) -> Action:
    """Raises `Invalid` for fields that the API would refuse."""
    try:
        if "callback" in stored:
            return CallingBack.model_validate(stored["callback"])
        return Submitting(Submission.model_validate(stored["submit"]))
    except ValidationError as error:
        raise Invalid(f"What the handler returned is not valid: {explain(error.errors())}") from error


def _plain(fields: dict[str, Any]) -> Any:
    try:
        plain = to_jsonable_python(fields)
    except ValueError as error:
        raise Invalid(f"What the handler returned is not JSON: {describe(error)}") from error
    if problem := json_problem(plain):
        raise Invalid(f"What the handler returned cannot be stored: {problem}.")
    return plain


def _caller(claim: Claim) -> Caller:
    return Caller(f"inbound:{claim.inbound}", f"the webhook {claim.inbound}", claim.tenant, ("submit",))
