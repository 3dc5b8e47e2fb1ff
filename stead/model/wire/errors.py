"""Sorts what a server says went wrong, in any wire format.

Servers agree on little beyond HTTP's statuses, and some put an error inside a 200. So the body is read first.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stead.core import retry_after
from stead.model.protocol import FailureKind

_LONGEST_MESSAGE = 4000
_LONGEST_WAIT = 3600
_REQUEST_ID_HEADERS = ("request-id", "x-request-id", "x-amzn-requestid", "apim-request-id", "mistral-correlation-id")

_STATUS_BY_LABEL = {
    "invalid_api_key": 401,
    "authentication_error": 401,
    "unauthenticated": 401,
    "billing_error": 402,
    "permission_error": 403,
    "permission_denied": 403,
    "accessdeniedexception": 403,
    "not_found_error": 404,
    "model_not_found": 404,
    "conflict_error": 409,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "too_many_requests": 429,
    "resource_exhausted": 429,
    "throttlingexception": 429,
    "api_error": 500,
    "server_error": 500,
    "internal_error": 500,
    "internal_server_error": 500,
    "internalservererror": 500,
    "internalserverexception": 500,
    "modelstreamerrorexception": 500,
    "unavailable": 503,
    "service_unavailable": 503,
    "service_unavailable_error": 503,
    "server_is_overloaded": 503,
    "serviceunavailableexception": 503,
    "timeout_error": 504,
    "modeltimeoutexception": 504,
    "overloaded_error": 529,
}
"""The status that an error inside a 200 stands for, by its type or code."""


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_SPEND_CAP = _any_of(
    r"spend_limit_reached|insufficient_quota|billing_hard_limit|billing_not_active|exceeded_current_quota",
    r"credit balance is too low|reached your specified .{0,20}usage limits",  # Anthropic
    r"insufficient (balance|credits)|key limit exceeded",  # DeepSeek, Z.ai, OpenRouter
    r"used all available credits|spending (limit|cap)",  # xAI, Gemini
    r"budget has been exceeded|budget_exceeded",  # LiteLLM
    r"too many tokens per day|quotaId\W+\w*PerDay",  # Bedrock, Gemini
)
_NEVER_WITHIN_THE_RATE = _any_of(r"request too large for")
"""OpenAI's 429 for one request that is larger than a minute's allowance."""
_OVERFLOW = _any_of(
    r"context_length_exceeded|exceed_context_size|too_many_prompt_tokens|ContextWindowExceeded",
    r"(prompt|input) (is )?too long",
    r"exceed(s|ed)? (the )?(available |max )?context|context (window|limit)|maximum (context|prompt|model) length",
    r"context (length|size) (has been |is )?exceeded|greater than the context length",
    r"input token count .{0,40}exceeds|reduce the length of the messages|exceeded model token limit",
    r"too many (input tokens|total text bytes)|range of input length",
)
_REASONING_REFUSED = _any_of(
    r"signature.{0,80}(thinking|thought|reasoning)|(thinking|thought|reasoning).{0,80}signature",
    r"thinking.{0,80}cannot be modified",
    r"invalid_encrypted_content|encrypted.content.{0,200}could not be|could not decrypt",
    r"'reasoning' was provided without|without its required 'reasoning' item|item with id 'rs_\w+' not found",
)
_NO_IMAGES = _any_of(r"support image input|image input is not supported")
_FILE_REFUSED = _any_of(
    r"(?<![a-z])(images?|pdfs?|documents?|base64|media|multimodal)(?![a-z])",
    r"unsupported_file|invalid_file|file_data|input_file|output of tool call should be",
)
_NOT_ABOUT_A_FILE = _any_of(r"\btools[.\[]\d|schema")
"""A tool or a property may be called `image`."""
_NO_ACCESS = _any_of(
    r"model_not_found|invalid_model|DeploymentNotFound|not a valid model id|model identifier is invalid",
    r"model not exist|(incorrect|invalid) api.key|api key not valid|api key expired|pass a valid api key",
)
_BAD_REQUEST = _any_of(r"requires moderation|jinja|invalid_request_error")
"""What OpenRouter answers with a 403, and llama.cpp and some gateways with a 500."""
_UNPARSED_REPLY = ("Failed to parse input at pos", "Invalid diff:")
_PASSING = _any_of(r"overloaded|timed? ?out|try again|temporarily|disconnected")
_WAIT_ASKED = re.compile(r"(?:try again|retry) (?:in|after) (\d{1,6}(?:\.\d{1,12})?) ?(ms|s)", re.IGNORECASE)


class ServerError(Exception):
    """An error that a server sent, as the body of an answer or in the middle of a stream."""

    def __init__(self, body: object, status: int = 200) -> None:
        super().__init__(status)
        self.body = body
        self.status = status


@dataclass(frozen=True)
class Sorted:
    kind: FailureKind
    message: str
    rate_limited: bool
    retry_after: float | None
    request_id: str | None


def sort(error: ServerError, headers: Mapping[str, str], *, begun: bool = False) -> Sorted:
    """Decide what an error means. `begun` says that the server had accepted the request and started its reply."""
    fields = _fields(error.body)
    said = _message(fields)
    labels = _labels(fields)
    status = error.status
    if status < 300:
        status = _implied_status(fields, labels, said, begun)
    evidence = " ".join([*labels, said, str(fields.get("details", ""))[:_LONGEST_MESSAGE]])
    kind = _kind(status, evidence, headers.get("x-should-retry"))
    wait = None
    if kind == "transient":
        wait = _wait(headers, said)
    return Sorted(
        kind=kind,
        message=f"The model's API answered {next(iter(labels), status)}: {said}",
        rate_limited=kind == "transient" and status == 429,
        retry_after=wait,
        request_id=request_id(headers) or _request_id_in(error.body),
    )


def is_unparsed_reply(error: ServerError) -> bool:
    """Whether llama.cpp could not read what the model wrote. It says so with a 500, which no wait will mend."""
    return _message(_fields(error.body)).startswith(_UNPARSED_REPLY)


def request_id(headers: Mapping[str, str]) -> str | None:
    return next((headers[name][:200] for name in _REQUEST_ID_HEADERS if headers.get(name)), None)


def _kind(status: int, evidence: str, should_retry: str | None) -> FailureKind:
    if status == 402 or _SPEND_CAP.search(evidence):
        return "spend_cap"
    if status == 413 or _NEVER_WITHIN_THE_RATE.search(evidence):
        return "overflow"
    if status in (400, 422, 500) and _OVERFLOW.search(evidence):
        return "overflow"
    if _NO_IMAGES.search(evidence):
        return "invalid"
    if status in (400, 404, 422) and _REASONING_REFUSED.search(evidence):
        return "signature"
    if status in (403, 500) and _BAD_REQUEST.search(evidence):
        return "permanent"
    if should_retry == "true":
        return "transient"
    if status in (401, 403, 404) or (status == 400 and _NO_ACCESS.search(evidence)):
        return "access"
    if status in (400, 415, 422) and _FILE_REFUSED.search(evidence) and not _NOT_ABOUT_A_FILE.search(evidence):
        return "invalid"
    if should_retry == "false" or status in (501, 505):
        return "permanent"
    if status in (408, 409, 429) or status >= 500:
        return "transient"
    return "permanent"


def _fields(body: object) -> dict[str, Any]:
    """The error's own fields, out of whatever they are wrapped in."""
    if isinstance(body, list) and body:  # Google's servers answer with a list of one.
        body = body[0]
    if not isinstance(body, dict):
        return {"message": str(body or "")}
    inner = body.get("error")
    if isinstance(inner, dict):
        return inner
    if isinstance(inner, str):
        return {"message": inner, **body}
    return body


def _message(fields: dict[str, Any]) -> str:
    said = str(fields.get("message") or fields.get("Message") or fields.get("detail") or "It gave no reason.")
    metadata = fields.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):  # OpenRouter passes on its provider's words here.
        said += f" ({metadata['raw']})"
    return said[:_LONGEST_MESSAGE]


def _labels(fields: dict[str, Any]) -> list[str]:
    """The names that the error goes by."""
    names = [fields.get("type"), fields.get("code"), fields.get("status")]
    if isinstance(fields.get("details"), dict):
        names.append(fields["details"].get("error_code"))
    return [name[:100] for name in names if isinstance(name, str) and name not in ("", "error")]


def _implied_status(fields: dict[str, Any], labels: list[str], said: str, begun: bool) -> int:
    for name in ("status_code", "code", "status"):
        if re.fullmatch("[45][0-9][0-9]", str(fields.get(name))):
            return int(fields[name])
    for label in reversed(labels):  # A code says more than a type.
        if label.lower() in _STATUS_BY_LABEL:
            return _STATUS_BY_LABEL[label.lower()]
    if not labels and (begun or _PASSING.search(said)):
        return 502
    return 400


def _wait(headers: Mapping[str, str], said: str) -> float | None:
    asked = [(headers.get("retry-after-ms"), "ms"), (headers.get("retry-after"), "s"), *_WAIT_ASKED.findall(said)]
    for number, unit in asked:
        if (seconds := retry_after.seconds(number)) is not None:
            if unit == "ms":
                seconds /= 1000
            return min(max(seconds, 0.01), _LONGEST_WAIT)
    return None


def _request_id_in(body: object) -> str | None:
    if isinstance(body, dict) and isinstance(body.get("request_id"), str):
        return str(body["request_id"])[:200]
    return None
