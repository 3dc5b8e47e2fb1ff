"""The API's errors, as they go over the wire."""

from typing import Any

Json = dict[str, Any]

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class Refused(Exception):
    """The request breaks a rule of the API, or no script answers it."""

    def __init__(self, message: str, status: int = 400, *, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.code = code


def error_body(status: int, message: str, request_id: str, error_code: str | None = None) -> Json:
    general_status = 500 if status >= 500 else 400
    error: Json = {"type": ERROR_TYPES.get(status, ERROR_TYPES[general_status]), "message": message}
    if error_code:
        error["details"] = {"error_code": error_code}
    return {"type": "error", "error": error, "request_id": request_id}


def check_fields(value: Json, path: str, required: set[str], optional: set[str]) -> None:
    for name in sorted(required):
        if value.get(name) is None:
            raise Refused(f"{path}{name}: Field required")
    if extra := value.keys() - required - optional:
        raise Refused(f"{path}{min(extra)}: Extra inputs are not permitted")
