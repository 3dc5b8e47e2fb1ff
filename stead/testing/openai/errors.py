"""Errors in OpenAI's shape."""

from stead.testing.errors import Json, Refused
from stead.testing.turns import Fault, Reply

OVERFLOW = "context_length_exceeded"

_SPEND_CAPS = ("enforced_spend_limit_reached", "contract_spend_limit_reached", "insufficient_quota")
_CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}


def error_of(fault: Fault) -> Json:
    """The `error` object for a fault. Those that a script words for the Messages API keep their meaning."""
    kind = "invalid_request_error"
    code = fault.error_code or _CODES.get(fault.status)
    if fault.status == 402 or code in _SPEND_CAPS:
        kind = code = "insufficient_quota"
    elif fault.status == 429:
        kind = "requests"
    elif fault.status >= 500:
        kind = "server_error"
        code = code or "server_error"
    elif code is None and fault.message.startswith("prompt is too long"):
        code = OVERFLOW
    return {"message": fault.message, "type": kind, "param": None, "code": code}


def fault_for_stop_reason(reply: Reply) -> Fault | None:
    """These formats report with an error what two of the Messages API's stop reasons mean."""
    if reply.stop_reason == "model_context_window_exceeded":
        return Fault(400, message="Your input exceeds the context window of this model.", error_code=OVERFLOW)
    if reply.stop_reason == "schema_enforcement_failed":
        message = "Tool call validation failed: the parameters did not match the schema."
        return Fault(400, message=message, error_code="tool_use_failed")
    return None


def check_fields(value: Json, path: str, required: set[str], optional: set[str]) -> None:
    for name in sorted(required):
        if value.get(name) is None:
            raise Refused(f"Missing required parameter: '{path}{name}'.", code="missing_required_parameter")
    if extra := value.keys() - required - optional:
        raise Refused(f"Unknown parameter: '{path}{min(extra)}'.", code="unknown_parameter")


def check_choice(value: object, path: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        listed = ", ".join(map(repr, choices))
        raise Refused(f"Invalid value for '{path}': {value!r}. Supported values are: {listed}.", code="invalid_value")


def check_length(value: str, path: str, maximum: int) -> None:
    if not isinstance(value, str):
        raise Refused(f"Invalid type for '{path}': expected a string.", code="invalid_type")
    if not value:
        raise Refused(f"Invalid '{path}': empty string. Expected a string with minimum length 1.", code="empty_string")
    if len(value) > maximum:
        raise Refused(
            f"Invalid '{path}': string too long. Expected a string with maximum length {maximum}, "
            f"but got a string with length {len(value)} instead.",
            code="string_above_max_length",
        )
