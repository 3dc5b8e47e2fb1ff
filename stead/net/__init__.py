"""HTTP requests to addresses that someone untrusted may have chosen."""

from stead.net.allow import AllowList, Blocked
from stead.net.client import Guard, NoAnswer, Response, Unreachable

__all__ = ["AllowList", "Blocked", "Guard", "NoAnswer", "Response", "Unreachable"]
