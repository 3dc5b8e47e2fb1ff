"""Commands that cancel or resume one run, or all that match the list's filters."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stead.cli.common import FOLLOW_RETRY_SECONDS, AsJson, Since, TenantFilter, Until, connect
from stead.cli.runs import NOT_RESOLVED, print_in_full
from stead.core.errors import APIError, SteadError

if TYPE_CHECKING:
    from stead.client import Run

app = typer.Typer()

OneRun = Annotated[str | None, typer.Argument(metavar="[RUN]", help="Leave it out to use the filters.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before acting on all that match.")]


@app.command()
def cancel(
    run_id: OneRun = None,
    agent: str | None = None,
    status: str | None = None,
    reason: str | None = None,
    business_id: str | None = None,
    user: str | None = None,
    tenant: TenantFilter = None,
    since: Since = None,
    until: Until = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Stop a run, or all live runs that match. A write in flight finishes first."""
    filters = _filters(
        run_id,
        agent=agent,
        status=status,
        reason=reason,
        business_id=business_id,
        user=user,
        tenant=tenant,
        since=since,
        until=until,
    )
    client = connect()
    if run_id is None:
        matching = _matching("cancel", filters, ("running", "waiting"))
        _act_on_all("cancel", matching, connect(FOLLOW_RETRY_SECONDS).cancel, yes=yes, as_json=as_json)
        return
    client.cancel(run_id)
    with suppress(TimeoutError):
        client.wait(run_id, timeout=30)
    print_in_full(client.get(run_id), as_json)


@app.command()
def resume(
    run_id: OneRun = None,
    budget: Annotated[str | None, typer.Option(help='Caps to renew, as JSON: {"usd": "1"}, or {} for all.')] = None,
    agent: str | None = None,
    status: str | None = None,
    reason: str | None = None,
    business_id: str | None = None,
    user: str | None = None,
    tenant: TenantFilter = None,
    since: Since = None,
    until: Until = None,
    yes: Yes = False,
    detach: Annotated[bool, typer.Option("--detach", help="Print the new run's id and return.")] = False,
    as_json: AsJson = False,
) -> None:
    """Go on with a run that ended unresolved and follow it, or with all that match."""
    from stead.cli import follow, output

    filters = _filters(
        run_id,
        agent=agent,
        status=status,
        reason=reason,
        business_id=business_id,
        user=user,
        tenant=tenant,
        since=since,
        until=until,
    )
    renewed = None if budget is None else follow.parse_json(budget, "--budget")
    patient = connect(FOLLOW_RETRY_SECONDS)
    if run_id is None:
        ended = _matching("resume", filters, ("escalated", "abandoned"))
        matching = [run for run in ended if not (run.resumed_by or run.erased_at or run.gateway)]
        _act_on_all("resume", matching, lambda run: patient.resume(run, budget=renewed), yes=yes, as_json=as_json)
        return
    started = connect().resume(run_id, budget=renewed)
    if not as_json:
        output.say(started.id)
    if detach:
        if as_json:
            output.print_json(started)
        return
    finished = follow.follow_quietly(patient, started.id) if as_json else follow.follow(patient, started.id)
    print_in_full(finished, as_json)
    raise typer.Exit(0 if finished.status == "resolved" else NOT_RESOLVED)


def _filters(run_id: str | None, **options: Any) -> dict[str, Any]:
    """The filters that were given. Neither a forgotten id nor an empty variable may come to mean every run."""
    given = {name: value for name, value in options.items() if value is not None}
    if run_id is not None and given:
        raise typer.BadParameter("Give a run or filters, not both.")
    if run_id is None and not given:
        raise typer.BadParameter("Give a run, or at least one filter, such as --agent NAME or --since 1h.")
    return given


def _matching(verb: str, filters: dict[str, Any], statuses: Sequence[str]) -> list["Run"]:
    """The runs that match, oldest first. Sub-agents' runs go with their parents'."""
    if "status" in filters:
        if filters["status"] not in statuses:
            raise SteadError(f"--status: only runs that are {' or '.join(statuses)} are there to {verb}.")
        statuses = [filters["status"]]
    client = connect()
    found: dict[str, Run] = {}
    for status in statuses:
        found |= {run.id: run for run in client.runs(**filters | {"status": status}, limit=None) if not run.parent_id}
    return sorted(found.values(), key=lambda run: run.created_at)


def _act_on_all(verb: str, runs: list["Run"], act: Callable[["Run"], "Run"], *, yes: bool, as_json: bool) -> None:
    """Say how many match, ask, and act on each. One that is refused is named, and makes the exit status 3."""
    from stead.cli import output

    groups = Counter(f"{run.agent}, {run.reason or run.status}" for run in runs)
    output.warn("1 run matches." if len(runs) == 1 else f"{len(runs):,} runs match.")
    for group, count in groups.most_common():
        output.warn(f"{count:>7,}  {group}")
    if runs and not yes:
        _confirm(verb)

    done = []
    for number, run in enumerate(runs, start=1):
        try:
            done.append(act(run))
            told = "cancelled" if done[-1].id == run.id else f"resumed as {done[-1].id}"
        except APIError as error:
            if error.status not in (404, 409, 422):
                raise SteadError(f"{error} {len(done):,} were done. Run this again to {verb} the rest.") from error
            told = f"left as it is: {error}"
        output.warn(f"[{number}/{len(runs)}] {run.id} {told}")
    if as_json:
        output.print_json(done)
    else:
        output.say(f"{'Cancelled' if verb == 'cancel' else 'Resumed'} {len(done):,} of {len(runs):,}.")
    raise typer.Exit(0 if len(done) == len(runs) else NOT_RESOLVED)


def _confirm(verb: str) -> None:
    print(f"{verb.capitalize()} them? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise SteadError("Nothing was done. Answer y, or pass --yes.")
