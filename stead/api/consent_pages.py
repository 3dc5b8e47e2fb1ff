"""The pages that a user sees while they sign in to an MCP server. They have no script."""

from html import escape
from urllib.parse import urlsplit

from fastapi.responses import HTMLResponse

from stead.api import problems
from stead.core.errors import Refused
from stead.core.text import visible
from stead.store.runs import RunRow

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def offer(run: RunRow, host: str, url: str) -> HTMLResponse:
    user = _name(run.user)
    return _page(
        f"Sign in to {host}",
        f"<p>The agent {_name(run.agent)} of {_name(run.tenant)} asks to use your account at {_name(host)},"
        f" whenever it works for {user}.</p>"
        f'<p class="caution">Go on only if you are {user}, and got this link in your own conversation.'
        " Otherwise someone else could act with your account.</p>"
        f'<a href="{escape(url)}">Continue to {escape(urlsplit(url).hostname or "")}</a>',
    )


def done(host: str) -> HTMLResponse:
    return _page(f"You are signed in to {host}", "<p>The agent goes on. You can close this page.</p>")


def declined(host: str) -> HTMLResponse:
    return _page(f"You did not sign in to {host}", "<p>The agent goes on without it. You can close this page.</p>")


def refusal(error: Refused) -> HTMLResponse:
    return _page("That did not work", f"<p>{escape(visible(str(error)))}</p>", problems.respond(error).status_code)


def _name(text: str | None) -> str:
    return f"<b><bdi>{escape(visible(text or ''))}</bdi></b>"


def _page(title: str, body: str, status: int = 200) -> HTMLResponse:
    head = (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<title>{escape(title)}</title><link rel="stylesheet" href="../../console/consent.css">'
    )
    return HTMLResponse(f"{head}<main><h1>{escape(title)}</h1>{body}</main></html>", status, HEADERS)
