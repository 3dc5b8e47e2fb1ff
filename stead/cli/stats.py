"""`stead stats`."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import typer

from stead.cli.common import AsJson, Since, TenantFilter, Until, connect

app = typer.Typer()

_ROWS = (
    ("runs", "runs", "{}"),
    ("resolved", "success_rate", "{:.0%}"),
    ("escalated", "escalation_rate", "{:.0%}"),
    ("steps a run", "steps_per_run", "{:.1f}"),
    ("cost a resolved run", "usd_per_resolved_run", "${:.4f}"),
    ("  by a person", "human_usd", "${:.2f}"),
    ("p95 time", "p95_seconds", "{:.1f} s"),
    ("  by a person", "human_seconds", "{:.0f} s"),
    ("tool errors", "tool_error_rate", "{:.1%}"),
    ("cache hits", "cache_hit_rate", "{:.0%}"),
    ("median time to decide", "median_seconds_to_decision", "{:.0f} s"),
    ("approved within seconds", "reflex_approval_rate", "{:.0%}"),
)


@app.command()
def stats(
    agent: str | None = None,
    days: Annotated[float, typer.Option(min=0, max=36500, help="How far to look back, unless --since is given.")] = 7,
    tenant: TenantFilter = None,
    since: Since = None,
    until: Until = None,
    by_version: Annotated[bool, typer.Option("--by-version")] = False,
    period: Annotated[str | None, typer.Option(help="hour, day, week or month.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show how agents are doing."""
    from stead.cli import output

    if since is None:
        end = until or datetime.now(UTC)
        since = end - timedelta(days=days)
    query = {
        "agent": agent,
        "tenant": tenant,
        "since": since,
        "until": until,
        "by_version": by_version,
        "period": period,
    }
    found = connect().request("GET", "stats", query=query)["items"]
    if as_json:
        output.print_json(found)
        return
    if not found:
        output.say("No runs in that time.")
    for row in sorted(found, key=lambda row: row.get("gateway", False)):
        title = " ".join(
            filter(None, [row["agent"], row.get("gateway") and "(gateway)", row["version"], row["period"]])
        )
        output.print_table((title, ""), _lines(row), "")
        output.say("")
        if asks := row.get("asks"):
            output.print_table(("tool that asked", "times", "refused"), [_asks_line(each) for each in asks], "")
            output.say("")


def _asks_line(asks: dict[str, Any]) -> tuple[str, str, str]:
    return asks["tool"], str(asks["asked"]), f"{asks['refused']} ({asks['refused'] / asks['asked']:.0%})"


def _lines(row: dict[str, Any]) -> list[tuple[str, str]]:
    values = dict(row)
    for name, value in (row["human"] or {}).items():
        values[f"human_{name}"] = value
    lines = []
    for label, name, template in _ROWS:
        value = values.get(name)
        if value is None or (row.get("gateway") and name == "steps_per_run"):
            continue
        if isinstance(value, str):  # Money comes as text.
            value = float(value)
        lines.append((label, template.format(value)))
    endings = ", ".join(f"{reason} {count}" for reason, count in row["endings"].items())
    lines.append(("endings", endings))
    if approvers := row.get("approvers"):
        lines.append(("approvers", ", ".join(f"{name} {count}" for name, count in approvers.items())))
    return lines
