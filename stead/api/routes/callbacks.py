"""Callbacks, which settle the calls that returned `Pending`."""

import hmac
from typing import Any, Self

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, Field, model_validator
from starlette.requests import ClientDisconnect

from stead.api.backend import Back, OtherTenant, Who
from stead.api.guard import read_body
from stead.api.parsing import parse_json
from stead.api.routing import Route
from stead.core.callbacks import MAX_BYTES, signature
from stead.core.decoding import decode_unlabelled
from stead.core.errors import Malformed, NotFound, Refused
from stead.runs import callbacks
from stead.store.callbacks import url_secret
from stead.threads import off_loop

router = APIRouter(tags=["callbacks"], route_class=Route)


class Callback(BaseModel):
    """Either `result` or `error`."""

    model_config = ConfigDict(
        extra="forbid",
        json_schema_extra={"oneOf": [{"required": ["result"]}, {"required": ["error"]}]},
    )

    result: Any = Field(default=None, description="What the call gave. The write is then `done`.")
    error: str = Field(default="", min_length=1, description="Why it did not happen. The write is then `failed`.")

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        if len(self.model_fields_set) != 1:
            raise ValueError("give either `result` or `error`")
        return self


class Receipt(BaseModel):
    received: bool = True


@router.post("/v1/callbacks/{key:path}", status_code=202)
async def send_callback(key: str, body: Callback, back: Back, who: Who, tenant: OtherTenant = None) -> Receipt:
    """Settle the tenant's pending call that has this key, once. It holds whether or not a worker is up.

    A repeat is accepted, and so is a callback that comes before the tool has returned. A different one gets 409.
    """
    who.require("submit")
    if tenant and who.scope not in (None, tenant):
        raise NotFound("There is no such tenant.")
    error = body.error or None
    await callbacks.settle(
        back.db,
        back.temporal,
        tenant or who.tenant,
        key,
        result=body.result,
        error=error,
        key_id=who.key_id,
        agents=who.agents,
    )
    return Receipt()


@router.post("/callbacks/{tenant}/{key}/{signed}", status_code=202, include_in_schema=False)
async def call_back_by_url(tenant: str, key: str, signed: str, request: Request, back: Back) -> Receipt:
    """A tool's `ctx.callback_url`. Its signature stands in for a key, and the body is the result."""
    async with back.db.connection() as connection:
        secret = await url_secret(connection)
    if not hmac.compare_digest(signature(secret, tenant, key).encode(), signed.encode(errors="replace")):
        raise NotFound("There is no such callback URL.")
    try:
        body = await read_body(request, min(MAX_BYTES, back.settings.max_body_bytes))
    except ClientDisconnect as error:
        raise Malformed("The connection closed before the whole body had come.") from error
    await callbacks.settle(back.db, back.temporal, tenant, key, result=await off_loop(_as_result, body), via="url")
    return Receipt()


def _as_result(body: bytes) -> Any:
    """A body's JSON, or else its text."""
    try:
        return parse_json(body)
    except Refused:
        return decode_unlabelled(body)
