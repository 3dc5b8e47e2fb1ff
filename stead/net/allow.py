"""Which hosts may be named, and which addresses connected to. No I/O."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import httpx2

from stead.core.errors import SteadError

Address = IPv4Address | IPv6Address

_ENTRY = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<host>[^:]+))(?::(?P<port>[0-9]{1,5}))?")
_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_NAT64 = ip_network("64:ff9b::/96")
_IPV6_UNICAST = ip_network("2000::/3")
# Python calls these global, in some versions or in all. The second is Azure's channel to its host.
_NOT_PUBLIC = [ip_network(text) for text in ("192.0.0.0/24", "168.63.129.16/32", "192.88.99.0/24", "2002::/16")]


class Blocked(SteadError):
    """The request is not allowed, and was not sent."""


def is_public(address: Address) -> bool:
    address = _unmapped(address)
    if address in _NAT64:
        address = IPv4Address(int(address) & 0xFFFFFFFF)
    if address.version == 6 and address not in _IPV6_UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in block for block in _NOT_PUBLIC)


def as_address(host: str) -> Address | None:
    try:
        return _unmapped(ip_address(host))
    except ValueError:
        return None


class AllowList:
    """Entries are `example.com`, `*.example.com`, `*`, an address or a network, each with an optional `:port`.

    A name admits public addresses only. Any other address has to be listed itself.
    """

    def __init__(self, entries: Iterable[str]) -> None:
        """Raises `ValueError` for an entry that is none of those."""
        self._rules = [_parse(entry) for entry in entries]

    @property
    def admits_any_host(self) -> bool:
        return any(rule.name == "*" for rule in self._rules)

    def admits_host(self, host: str, port: int) -> bool:
        return self._admits(self._rules, host, port)

    def admits_clear_text(self, host: str, port: int) -> bool:
        """Whether an entry suggests a service without TLS: it is an address or names a port, and not 443."""
        rules = [rule for rule in self._rules if rule.network or rule.port]
        return port != 443 and self._admits(rules, host, port)

    def admits_address(self, address: Address, port: int) -> bool:
        return is_public(address) or _lists_address(self._rules, _unmapped(address), port)

    @staticmethod
    def _admits(rules: list["_Rule"], host: str, port: int) -> bool:
        address = as_address(host)
        host = host.lower().removesuffix(".")
        if address is not None and _lists_address(rules, address, port):
            return True
        names = [rule.name for rule in rules if rule.name and rule.port in (None, port)]
        if address is not None:
            return "*" in names
        if not _NAME.fullmatch(host):
            return False
        return any(_name_matches(name, host) for name in names)


@dataclass(frozen=True)
class _Rule:
    name: str | None
    network: IPv4Network | IPv6Network | None
    port: int | None


def _lists_address(rules: list[_Rule], address: Address, port: int) -> bool:
    return any(rule.network and address in rule.network and rule.port in (None, port) for rule in rules)


def _name_matches(name: str, host: str) -> bool:
    if name.startswith("*"):
        return host.endswith(name[1:])
    return host == name


def _parse(entry: str) -> _Rule:
    host = entry
    port = None
    if found := _ENTRY.fullmatch(entry):
        host = found["v6"] or found["host"]
        if found["port"]:
            port = int(found["port"])
    if port is None or 0 < port < 65_536:
        try:
            return _Rule(None, ip_network(host), port)
        except ValueError:
            if name := _normalized_name(host):
                return _Rule(name, None, port)
    raise ValueError(
        f"{entry!r} is not like example.com, *.example.com, *, 10.0.0.5:8080 or 10.0.0.0/24. Give no scheme or path"
    )


def _normalized_name(host: str) -> str | None:
    """Normalize a host name or a wildcard as a URL would, or return None when it is neither."""
    if host == "*":
        return host
    wildcard = "*." if host.startswith("*.") else ""
    try:
        name = httpx2.URL(scheme="http", host=host.removeprefix(wildcard)).raw_host.decode().removesuffix(".")
    except (httpx2.InvalidURL, ValueError):
        return None
    if not _NAME.fullmatch(name):
        return None
    return wildcard + name


def _unmapped(address: Address) -> Address:
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        return address.ipv4_mapped
    return address
