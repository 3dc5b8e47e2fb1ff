"""Commands that record cases and run them."""

import asyncio
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from stead.cli.common import connect
from stead.core.errors import SteadError

if TYPE_CHECKING:
    from collections.abc import Sequence

    from stead.agent import Agent
    from stead.evals.results import Report
    from stead.evals.suite import Suite
    from stead.model.endpoint import Provider
    from stead.model.options import Model
    from stead.model.protocol import ModelClient


class _RunByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args and args[0] not in (*self.commands, "--help"):
            args = ["run", *args]
        return super().parse_args(ctx, args)


app = typer.Typer(
    cls=_RunByDefault,
    no_args_is_help=True,
    help="Test agents against cases. `stead eval CASES` is short for `stead eval run CASES`.",
)


def _repeatable(name: str, text: str) -> Any:
    return typer.Option(name, help=f"{text} It can be repeated.")


@app.command()
def run(
    cases: Annotated[list[Path], typer.Argument(help="YAML or JSON Lines files, or folders of them.")],
    agents: Annotated[str, typer.Option(help="A Python file or module, or a YAML file.")],
    scripted: Annotated[bool, typer.Option("--scripted", help="Use the cases' own replies. Needs no key.")] = False,
    tag: Annotated[list[str] | None, _repeatable("--tag", "Only cases with this tag.")] = None,
    skip_tag: Annotated[list[str] | None, _repeatable("--skip-tag", "No cases with this tag.")] = None,
    case: Annotated[list[str] | None, _repeatable("--case", "Only the case of this name.")] = None,
    repeat: Annotated[int, typer.Option(min=1, max=1000, help="Trials of each case.")] = 1,
    concurrency: Annotated[int, typer.Option(min=1, max=200)] = 8,
    timeout: Annotated[int, typer.Option(min=1, help="Seconds for one trial.")] = 600,
    judge: Annotated[
        str | None, typer.Option(help="The model for rubrics, such as openai:gpt-5.4. By default, the agent's.")
    ] = None,
    baseline: Annotated[Path | None, typer.Option(help="An earlier --json file to compare with.")] = None,
    tolerance: Annotated[int, typer.Option(min=0, help="Percent by which steps and cost may exceed it.")] = 20,
    fail_on_change: Annotated[
        bool, typer.Option("--fail-on-change", help="Fail a replay whose prompt or tools differ from the recording's.")
    ] = False,
    json: Annotated[Path | None, typer.Option(help="Write the report here.")] = None,
    junit: Annotated[Path | None, typer.Option(help="Write JUnit XML here.")] = None,
    html: Annotated[Path | None, typer.Option(help="Write a page here.")] = None,
) -> None:
    """Run cases on throwaway servers. Exits with 3 on a failed case or, with a baseline, on a regression."""
    from stead.evals import baseline as baselines
    from stead.evals import case_files
    from stead.evals.reports.junit import junit as as_junit
    from stead.evals.reports.page import page
    from stead.evals.suite import Suite, select
    from stead.gateway.declaration import without_gateways
    from stead.settings import Settings
    from stead.worker.loading import load_agents

    chosen = select(case_files.load(cases), tag or [], skip_tag or [], case or [])
    earlier = None
    if baseline:
        earlier = baselines.load(baseline, "scripted" if scripted else "live")
    for path in filter(None, [json, junit, html]):
        _check_writable(path, cases)
    provider = Settings.load().model_provider
    loaded_agents = without_gateways(load_agents(agents)[1])
    if not loaded_agents:
        raise SteadError(f"{agents} has only gateways, and an eval needs an agent. Test a gateway with pytest.")
    judging_model = _judging_model(judge)
    model = None if scripted else _live_model(loaded_agents, judging_model, provider)
    suite = Suite(
        chosen,
        loaded_agents,
        model,
        provider=provider,
        repeat=repeat,
        concurrency=concurrency,
        timeout=timeout,
        judge=judging_model,
        fail_on_change=fail_on_change,
    )
    report = _run(suite, model, len(chosen) * repeat)
    if earlier:
        report.regressions = list(baselines.regressions(report, earlier, tolerance / 100))
    _print(report)
    for target, render in ((json, _as_json), (junit, as_junit), (html, page)):
        if target is None:
            continue
        if baseline and target.resolve() == baseline.resolve() and not report.acceptable:
            typer.echo(f"{baseline} is left as it was, or this regression would become the baseline.", err=True)
        else:
            try:
                target.write_text(render(report), encoding="utf-8")
            except OSError as error:
                raise SteadError(f"Cannot write {target}: {error.strerror}.") from error
    raise typer.Exit(0 if report.acceptable else 3)


def _as_json(report: "Report") -> str:
    return report.model_dump_json(indent=2) + "\n"


@app.command()
def record(
    run: str,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Add it to this .yaml or .jsonl file.")] = None,
    name: Annotated[str | None, typer.Option(help="By default, the run's id.")] = None,
    tag: Annotated[list[str] | None, _repeatable("--tag", "A tag for the case.")] = None,
    conversation: Annotated[
        bool, typer.Option("--conversation", help="Record every run of its conversation, as the case's turns.")
    ] = False,
) -> None:
    """Print an ended run as a case. It holds the run's exact text, so it takes an admin's key."""
    from stead.cli.output import say, warn
    from stead.evals.replay import recording

    if name is not None and not 0 < len(name) <= 200:
        raise SteadError("--name takes 1 to 200 characters.")
    client = connect()
    if client.get(run).gateway:
        raise SteadError(f"{run} is a gateway's call, and a case needs a run of an agent.")
    run_ids = [run]
    if conversation:
        newest_first = client.runs(conversation_id=client.get(run).conversation_id, limit=None)
        run_ids = [each.id for each in reversed(newest_first)]
    audits = [client.request("GET", "runs", run_id, "audit") for run_id in run_ids]
    case, gaps = recording.case_of_conversation(audits, name)
    case.tags = tag or []
    if output:
        recording.append(case, output)
    elif sys.stdout.isatty():
        say(recording.as_text(case).rstrip())
    else:
        sys.stdout.buffer.write(recording.as_text(case).encode())
    for gap in gaps:
        warn(f"stead: {gap}")


def _check_writable(path: Path, cases: list[Path]) -> None:
    """Refuse a report's path now, rather than after the runs have been paid for."""
    if any(path.resolve() == given.resolve() for given in cases):
        raise SteadError(f"{path} holds the cases. Write the report to another file.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SteadError(f"Cannot write {path}: {error.strerror}.") from error
    existing = path if path.exists() else path.parent
    if path.is_dir() or not os.access(existing, os.W_OK):
        raise SteadError(f"Cannot write {path}: it is a folder, or read-only.")


def _judging_model(given: str | None) -> "str | Model | None":
    from pydantic import TypeAdapter, ValidationError

    from stead.core.budget import Price
    from stead.core.schema import explain
    from stead.model.options import Model

    if not (given and given.lstrip().startswith("{")):
        return given
    try:
        fields = TypeAdapter(dict[str, Any]).validate_json(given)
        if fields.get("price"):
            fields["price"] = Price.model_validate(fields["price"])
        return Model(**fields)
    except ValidationError as error:
        raise SteadError(f"--judge: {explain(error.errors())}") from error
    except TypeError as error:
        raise SteadError(f"--judge: {error}") from error


def _live_model(agents: "Sequence[Agent]", judge: "str | Model | None", provider: "Provider") -> "ModelClient":
    from stead.engine.deployed_agent import connect_all, deploy_all
    from stead.model import choices
    from stead.model.router import Router

    deployed = deploy_all(agents, provider)
    router = Router()
    try:
        connect_all(router, deployed.values())
        if judge:
            router.client(choices.choose(judge, provider).endpoint)
        return router
    except SteadError as error:
        raise SteadError(f"{error} Or pass --scripted, to use the replies that the cases hold.") from error


def _run(suite: "Suite", model: "ModelClient | None", total: int) -> "Report":
    """Run the suite on throwaway servers, with a progress bar. A signal stops it and cleans up."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    from stead.evals.results import Trial
    from stead.evals.servers import throwaway
    from stead.local import signals

    console = Console(stderr=True)
    failed = 0
    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    bar = progress.add_task("Starting servers", total=total)

    def advance(trial: Trial) -> None:
        nonlocal failed
        if not trial.passed:
            failed += 1
            progress.update(bar, description=f"{failed} failed")
        progress.update(bar, advance=1)

    def interrupt(_: int) -> None:
        raise KeyboardInterrupt

    async def main() -> "Report":
        task = asyncio.current_task()
        loop = asyncio.get_running_loop()

        def cancel(_: int) -> None:
            assert task
            loop.call_soon_threadsafe(task.cancel)

        progress.update(bar, description="Running")
        try:
            with signals.handled(cancel):
                return await suite.run(servers, advance)
        finally:
            if model:
                await model.close()

    with progress, signals.handled(interrupt), throwaway() as servers:
        try:
            return asyncio.run(main())
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None


def _print(report: "Report") -> None:
    from stead.cli.output import print_table, say
    from stead.evals.reports import figures

    print_table(figures.COLUMNS, map(figures.row, report.cases), "")
    for case in report.cases:
        if case.passed:
            continue
        say(f"\n{case.name} ({case.where})", "bold red")
        for failure in case.failures:
            say(f"  {failure}")
    for title, lines in (("Changed since the recording", report.changes), ("Regressions", report.regressions)):
        if lines:
            say(f"\n{title}", "bold")
            for line in lines:
                say("  " + line.replace("\n", "\n    "))
    say("")
    headline = figures.headline(report)
    print_table(list(headline), [list(headline.values())], "")
    for note in report.notes:
        say(note, "dim")
    say(f"\n{figures.verdict(report)}", "bold green" if report.acceptable else "bold red")
