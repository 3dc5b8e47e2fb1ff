"""Which of an MCP server's failures show that a write did nothing."""

import re

from stead.core.errors import SteadError

_PARSE_ERROR = -32700
_METHOD_NOT_FOUND = -32601
_REFUSALS = (_PARSE_ERROR, -32600, _METHOD_NOT_FOUND, -32602)

# The client gives the parse error's code to an *answer* that it cannot read.
_UNREADABLE_ANSWER = ("Failed to parse", "Server response contains")
# An error that a handler got from a request of its own, and let through.
_PASSED_ON = "MCP error "

_MADE_BY_AN_SDK = re.compile(
    r"""
    # The handler returned, and its result was refused.
    \A(MCP\ error\ -32602:\ )?Output\ validation\ error:
    | \AUnexpected\ return\ type\ from\ tool:
    | \AError\ executing\ tool\ \S+:\ \d+\ validation\ errors?\ for\ \w+Output\b
    # Python: a crash, whose text stays on the server. It may be that of a tool which the handler called.
    | \A(Error\ executing\ tool\ \S+:\ )*Error\ executing\ tool\ [^\s:]+\Z
    # TypeScript: a request of the handler's lost its connection, timed out or met an internal error.
    | \AMCP\ error\ -32(000|001|603):
    # TypeScript gives a crash and a deliberate `throw` the same form, so only the runtime's own wording tells.
    | \ACannot\ (read\ propert|set\ propert|destructure|use\ 'in'\ operator)
    | \A\S+\ is\ not\ (a\ function|a\ constructor|defined|iterable)\Z
    | \A(Converting\ circular\ structure|Do\ not\ know\ how\ to\ serialize|Maximum\ call\ stack)
    | \A(Unexpected\ end\ of\ JSON\ input|Unexpected\ token\ .*JSON)
    | \A(fetch\ failed|terminated|socket\ hang\ up|The\ operation\ was\ aborted.*)\Z
    """,
    re.VERBOSE,
)


class Unauthorized(SteadError):
    """The server refuses the credentials in `headers`."""


def is_refusal(error: Exception) -> bool:
    """Whether sending the same request again is pointless. It may still have been carried out."""
    return getattr(error, "code", None) in _REFUSALS and "session" not in str(error).lower()


def never_began(error: Exception) -> bool:
    """Whether a protocol error proves that the tool's handler did not start.

    The codes for an invalid request and for invalid parameters do not: the official SDKs use them after it has run.
    """
    code = getattr(error, "code", None)
    if code == _PARSE_ERROR:
        return not str(error).startswith((*_UNREADABLE_ANSWER, _PASSED_ON))
    if code == _METHOD_NOT_FOUND:
        method = getattr(error, "data", None)
        about_another_method = isinstance(method, str) and method != "tools/call"
        return not (about_another_method or str(error).startswith(_PASSED_ON))
    return False


def is_about_sign_in(error: Exception) -> bool:
    """Whether a request failed for want of a token. It was not sent, or was turned away with 401 or 403."""
    from mcp.client.oauth import OAuthError

    return isinstance(error, OAuthError)


def is_crash(text: str) -> bool:
    """Whether an error result is one that an official SDK makes by itself, after the tool's handler has begun."""
    return _MADE_BY_AN_SDK.match(text[:2000]) is not None
