"""Checking an MCP toolset's settings, and finding the credentials in them."""

import os
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from pydantic import ValidationError

from stead.core.budget import to_seconds
from stead.core.consent import OAuthSettings
from stead.core.errors import DefinitionError
from stead.core.hints import suggest
from stead.core.schema import explain
from stead.mcp.connection import Address
from stead.net import AllowList
from stead.sandbox.isolation import Isolation
from stead.tools.credentials import in_headers, in_settings, in_urls
from stead.tools.tool import Tool

_OWN_OPTIONS = ("description", "pin", "summary")


def credentials(address: Address) -> list[str]:
    """List the credentials in a server's command, URL, environment and headers."""
    texts = [address.url or "", *address.command, *address.env.values(), *address.headers.values()]
    named_values = list(address.env.items())
    for flag, value in pairwise(address.command):
        if re.fullmatch(r"-[\w-]+", flag) and not value.startswith("-"):
            named_values.append((flag, value))
    passwords = []
    for text in texts:
        named_values += parse_qsl(text.partition("?")[2] or text)
        passwords += in_urls(text)
    return list(dict.fromkeys([*in_settings(named_values), *in_headers(address.headers), *passwords]))


def texts(setting: str, given: Any) -> dict[str, str]:
    """Check the setting `env` or `headers`, and return it with every name and value as a string."""
    if given is not None and not isinstance(given, Mapping):
        raise _definition_error(f"`{setting}` must be a mapping of names to values")
    for name, value in (given or {}).items():
        if isinstance(value, dict) and list(value.values()) in ([None], [""]):  # YAML's reading of a bare {NAME}.
            raise _definition_error(
                f'in `{setting}`, the value of {name} must be text. Put it in quotes, as "{{NAME}}"'
            )
        if not _is_text(value):
            raise _definition_error(f"in `{setting}`, the value of {name} must be text")
    return {str(name): str(value) for name, value in (given or {}).items()}


def check_address(command: Any, url: Any, mounts: Any, env: Any, headers: Any, sandbox: Any) -> None:
    if bool(command) == bool(url):
        raise _definition_error("give either `command` or `url`")
    if isinstance(command, str):
        try:
            parts = shlex.split(command)
        except ValueError:
            parts = command.split()
        raise _definition_error(f"`command` must be a list, such as {parts}")
    for name, value in (("command", command), ("mounts", mounts)):
        if value is not None and not (isinstance(value, list | tuple) and all(map(_is_text, value))):
            raise _definition_error(f"`{name}` must be a list of texts")
    if url and not _is_url(url):
        raise _definition_error("`url` must be a full address that starts with http:// or https://")
    if (url and (env or sandbox or mounts)) or (command and headers):
        raise _definition_error("`env`, `sandbox` and `mounts` go with `command`, and `headers` goes with `url`")
    if not isinstance(sandbox, bool | Isolation) or isinstance(sandbox, type):
        raise _definition_error("`sandbox` must be true or false, or GVisor(), which in YAML is `gvisor`")


def oauth_settings(given: Any, url: str | None, headers: Mapping[str, str]) -> OAuthSettings | None:
    if given is False:
        return None
    if not (given is True or isinstance(given, Mapping)):
        raise _definition_error("`oauth` must be true, false or a mapping of settings, such as {'scopes': ['read']}")
    if not url:
        raise _definition_error("`oauth` goes with `url`")
    if any(name.lower() == "authorization" for name in headers):
        raise _definition_error("`oauth` sets the Authorization header, so leave that out of `headers`")
    if given is True:
        return OAuthSettings()
    known = list(OAuthSettings.model_fields)
    for name in given.keys() - set(known):
        raise _definition_error(f"`oauth` has no setting `{name}`. {suggest(str(name), known)}".rstrip("."))
    try:
        checked = OAuthSettings.model_validate(dict(given))
        AllowList(checked.allow)
    except ValidationError as error:
        raise _definition_error(f"`oauth` is not valid: {explain(error.errors()).rstrip('.')}") from None
    except ValueError as error:
        raise _definition_error(f"in `oauth`, `allow`: {error}") from error
    if checked.client_secret and not checked.client_id:
        raise _definition_error("in `oauth`, `client_secret` needs `client_id`")
    if checked.client_id and not checked.issuer:
        raise _definition_error("in `oauth`, `client_id` needs `issuer`, the provider that may be sent its credentials")
    if checked.issuer and not _is_url(checked.issuer):
        raise _definition_error("in `oauth`, `issuer` must be a full address that starts with https://")
    if checked.confirm_url and (not _is_url(checked.confirm_url) or "#" in checked.confirm_url):
        raise _definition_error("in `oauth`, `confirm_url` must be a full address that starts with https://, with no #")
    if checked.client_metadata_url and not re.fullmatch(r"https://[^/@#\s]+/[^#\s]+", checked.client_metadata_url):
        raise _definition_error("in `oauth`, `client_metadata_url` must start with https:// and have a path")
    return checked


def reusable(options: Any) -> Any:
    """Copy `options` with a list in place of each generator, which its check would use up."""
    if isinstance(options, Mapping):
        return {key: reusable(value) for key, value in options.items()}
    if isinstance(options, Iterator):
        return list(options)
    return options


def check_tools(allow: Any, options: Any, trust: Any, errors: Any, prefix: Any, timeout: Any) -> None:
    if allow is not None and not (isinstance(allow, list | tuple) and all(isinstance(name, str) for name in allow)):
        raise _definition_error("`allow` must be a list of names, such as ['search', 'get_*']")
    if not isinstance(trust, bool):
        raise _definition_error("`trust_annotations` must be true or false")
    if errors not in ("harmless", "unknown"):
        raise _definition_error('`errors` must be "harmless" or "unknown"')
    if not (isinstance(prefix, str) and re.fullmatch(r"[a-zA-Z0-9_-]{0,64}", prefix)):
        raise _definition_error("`prefix` must be a text of up to 64 letters, digits, hyphens and underscores")
    if type(seconds := to_seconds(timeout)) not in (int, float) or not 0 < seconds <= 86_400:
        raise _definition_error("`timeout` must be a number of seconds, more than 0 and at most a day")
    if options is not None and not isinstance(options, Mapping):
        raise _definition_error(
            "`options` must map each tool's name to its options, such as {'search': {'effect': 'read'}}"
        )
    for name, given in (options or {}).items():
        if not (isinstance(name, str) and isinstance(given, Mapping)):
            raise _definition_error(
                f"`options` for {name} must be a mapping under a name, such as {{'effect': 'read'}}"
            )
        for key in ("description", "summary", "risk"):
            if not isinstance(given.get(key, ""), str):
                raise _definition_error(f"in `options` for {name}, `{key}` must be text")
        checked: Any = {"effect": "read", **{key: value for key, value in given.items() if key not in _OWN_OPTIONS}}
        # Its arguments are not known until the server lists it, so for now it has whichever `targets` names.
        targets = checked.get("targets")
        properties = dict.fromkeys(map(str, targets), True) if isinstance(targets, Collection) else {}
        Tool.from_schema(name=name, description="", input_schema={"properties": properties}, handler=print, **checked)


def _is_text(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) or type(value) is int


def _is_url(url: Any) -> bool:
    if not isinstance(url, str):
        return False
    try:
        parts = urlsplit(url)
        return bool(parts.scheme in ("http", "https") and parts.hostname and parts.port != 0)
    except ValueError:
        return False


def _definition_error(problem: str) -> DefinitionError:
    return DefinitionError(f"MCP: {problem}.")
