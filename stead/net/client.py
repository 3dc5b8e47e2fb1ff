"""A request that stays within an allow-list, a time and a size."""

import asyncio
import socket
import ssl
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_address
from typing import Any

import httpx2

from stead.core.errors import SteadError
from stead.core.text import clip, describe, visible
from stead.net.allow import Address, AllowList, Blocked, as_address

Resolver = Callable[[str], Awaitable[Sequence[str]]]

_MAX_REDIRECTS = 5
_CONNECT_SECONDS = 5
_PORTS = {"http": 80, "https": 443}


class Unreachable(SteadError):
    """No connection was made, so nothing was sent."""


class NoAnswer(SteadError):
    """The request may have arrived, but no whole answer came back."""


@dataclass(frozen=True)
class Response:
    url: str
    status: int
    headers: httpx2.Headers
    body: bytes
    cut: bool
    """The body went on past the size cap."""


async def system_resolver(host: str, threads: Executor | None = None) -> list[str]:
    look_up = partial(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
    found = await asyncio.get_running_loop().run_in_executor(threads, look_up)
    return [str(entry[4][0]) for entry in found]


@dataclass
class Guard:
    """Sends requests that stay within an allow-list. It uses no proxy, cookie or credential from the environment."""

    allow: AllowList
    seconds: float = 30
    """For everything: look-ups, redirects and the body."""
    max_bytes: int = 2_000_000
    """Of the body, after decompression."""
    resolve: Resolver = system_resolver
    tls: ssl.SSLContext | None = None
    confidential: bool = False
    """Requests carry a credential, so http:// needs an entry that asks for it."""
    follows_redirects: bool = True

    def check(self, url: str) -> httpx2.URL:
        """Parse a URL, and check it as far as is possible without a look-up. Raises `Blocked`."""
        try:
            parsed = httpx2.URL(url)
            host = parsed.raw_host.decode()
        except (httpx2.InvalidURL, ValueError) as error:
            raise Blocked(f"{clip(visible(url), 200)} is not a valid URL.") from error
        if parsed.scheme not in _PORTS or not host or not 0 < _port(parsed) < 65_536:
            raise Blocked(f"{clip(visible(url), 200)} is not a full http:// or https:// URL.")
        if parsed.userinfo:
            raise Blocked("A URL with a user name or password in it is not allowed.")
        if not self.allow.admits_host(host, _port(parsed)):
            raise Blocked(f"{clip(host, 200)} (port {_port(parsed)}) is not on the allow-list.")
        if self.confidential and parsed.scheme == "http" and not self.allow.admits_clear_text(host, _port(parsed)):
            raise Blocked("Use https://. Over http://, credentials would travel unencrypted.")
        return parsed

    async def request(
        self, method: str, url: str, *, headers: Mapping[str, str] | None = None, content: bytes | None = None
    ) -> Response:
        """Send a request, and read its answer up to the size cap.

        Only GET follows redirects, and `headers` stop at the first that leaves the scheme, host and port.

        Raises `Blocked`, `Unreachable` or `NoAnswer`.
        """
        target = self.check(url)
        sent = asyncio.Event()
        try:
            async with asyncio.timeout(self.seconds):
                for _ in range(_MAX_REDIRECTS + 1):
                    response = await self._exchange(method, target, headers or {}, content, sent)
                    if not self._redirects(method, response.status, response.headers):
                        return response
                    previous = target
                    target = self._follow(previous, response.headers["location"])
                    if _origin(previous) != _origin(target):
                        headers = None
        except TimeoutError:
            failure = NoAnswer if sent.is_set() else Unreachable
            raise failure(f"{_host(target)} did not answer within {self.seconds:g} s.") from None
        raise Blocked(f"There were more than {_MAX_REDIRECTS} redirects.")

    def _follow(self, origin: httpx2.URL, location: str) -> httpx2.URL:
        try:
            return self.check(str(origin.join(location)))
        except (httpx2.InvalidURL, ValueError) as error:
            raise Blocked("The server redirects to something that is not a URL.") from error
        except Blocked as error:
            raise Blocked(f"The server's redirect was not followed: {error}") from error

    async def _admitted_addresses(self, url: httpx2.URL) -> list[Address]:
        host = _host(url)
        try:
            if literal := as_address(host):
                found = [literal]
            else:
                found = [ip_address(text) for text in await self.resolve(host)]
        except (OSError, ValueError):
            found = []
        if not found:
            raise Unreachable(f"The name {host} could not be resolved.")
        if admitted := [address for address in dict.fromkeys(found) if self.allow.admits_address(address, _port(url))]:
            return admitted
        raise Blocked(f"{host} has a private address, and that address is not on the allow-list.")

    async def _exchange(
        self, method: str, url: httpx2.URL, headers: Mapping[str, str], content: bytes | None, sent: asyncio.Event
    ) -> Response:
        async def trace(event: str, details: Any) -> None:
            if "send_request" in event:
                sent.set()

        addresses = await self._admitted_addresses(url)
        self.tls = self.tls or await asyncio.to_thread(httpx2.create_ssl_context)
        fields = httpx2.Headers({"User-Agent": "Stead", "Accept": "*/*"})
        fields.update(headers)
        fields.update({"Host": url.netloc.decode(), "Accept-Encoding": "gzip"})
        extensions = {"sni_hostname": _host(url), "trace": trace, "timeout": {"connect": _CONNECT_SECONDS}}
        # The bare transport has no proxies, cookies or redirects of its own.
        async with httpx2.AsyncHTTPTransport(verify=self.tls) as transport:
            for address in addresses:
                # Connecting to the checked address leaves no second look-up that could answer differently.
                pinned = url.copy_with(host=str(address))
                request = httpx2.Request(method, pinned, headers=fields, content=content, extensions=extensions)
                try:
                    async with aclosing(await transport.handle_async_request(request)) as answer:
                        body = b""
                        if not self._redirects(method, answer.status_code, answer.headers):
                            body = await self._read_body(answer)
                except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
                    cause = describe(error)
                except (httpx2.HTTPError, OSError) as error:
                    raise NoAnswer(f"The answer from {_host(url)} broke off ({describe(error)}).") from error
                else:
                    cut = len(body) > self.max_bytes
                    return Response(str(url), answer.status_code, answer.headers, body[: self.max_bytes], cut)
        raise Unreachable(f"Could not connect to {_host(url)} ({cause}).")

    async def _read_body(self, answer: httpx2.Response) -> bytes:
        body = bytearray()
        chunks: Any = answer.aiter_bytes()
        async with aclosing(chunks):
            async for chunk in chunks:
                body += chunk
                if len(body) > self.max_bytes:
                    break
        return bytes(body)

    def _redirects(self, method: str, status: int, headers: httpx2.Headers) -> bool:
        is_redirect = status in (301, 302, 303, 307, 308) and "location" in headers
        return self.follows_redirects and method == "GET" and is_redirect


def _host(url: httpx2.URL) -> str:
    return url.raw_host.decode()


def _port(url: httpx2.URL) -> int:
    return _PORTS[url.scheme] if url.port is None else url.port


def _origin(url: httpx2.URL) -> tuple[str, str, int]:
    return url.scheme, _host(url), _port(url)
