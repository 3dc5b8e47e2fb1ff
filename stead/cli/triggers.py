"""Commands for schedules, and for the deliveries of inbound webhooks."""

from typing import TYPE_CHECKING, Annotated

import typer

from stead.cli.common import AsJson, Since, TenantFilter, Until, connect

if TYPE_CHECKING:
    from stead.client import InboundDelivery, ScheduleInfo

schedules = typer.Typer(help="List schedules, and run one now.", no_args_is_help=True)
deliveries = typer.Typer(help="List, show, retry and erase what inbound webhooks received.", no_args_is_help=True)

DeliveryId = Annotated[str, typer.Argument(metavar="DELIVERY")]


@schedules.command("list")
def list_schedules(
    agent: str | None = None,
    tenant: TenantFilter = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """List the schedules in force, each with its next time in its own zone."""
    from stead.cli import output

    found = connect().schedules(agent=agent, tenant=tenant, since=since, until=until)
    if as_json:
        output.print_json(found)
        return
    rows = [
        (each.agent, each.name, each.cron, each.timezone, _next_time(each), each.last_run_id, each.problem)
        for each in found
    ]
    output.print_table(("agent", "name", "cron", "zone", "next", "last run", "problem"), rows, "No schedules.")


@schedules.command()
def trigger(agent: str, name: str, as_json: AsJson = False) -> None:
    """Start a schedule's run now, and print its id. While its last run is live, that one's id is printed."""
    from stead.cli import output

    run = connect().trigger_schedule(agent, name)
    if as_json:
        output.print_json(run)
    else:
        output.say(run.id)


@deliveries.command("list")
def list_deliveries(
    agent: str | None = None,
    inbound: Annotated[str | None, typer.Option(help="A webhook's name.")] = None,
    status: Annotated[str | None, typer.Option(help="pending, waiting, handled or failed.")] = None,
    tenant: TenantFilter = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    as_json: AsJson = False,
) -> None:
    """List deliveries, newest first."""
    from stead.cli import output

    found = connect().deliveries(
        agent=agent, inbound=inbound, status=status, tenant=tenant, since=since, until=until, limit=limit
    )
    if as_json:
        output.print_json(found)
    else:
        _print_deliveries(found)


@deliveries.command()
def show(delivery_id: DeliveryId, as_json: AsJson = False) -> None:
    """Show a delivery with its headers and its body."""
    from stead.cli import output

    delivery = connect().delivery(delivery_id)
    if as_json:
        output.print_json(delivery)
        return
    _print_deliveries([delivery])
    if delivery.erased:
        output.say("\nIts content has been erased.")
        return
    headers = "".join(f"{name}: {value}\n" for name, value in (delivery.headers or {}).items())
    output.say(f"\n{headers}\n{delivery.body}")


@deliveries.command()
def retry(delivery_id: DeliveryId, as_json: AsJson = False) -> None:
    """Give a failed delivery to the handler that is deployed now."""
    from stead.cli import output

    delivery = connect().retry_delivery(delivery_id)
    if as_json:
        output.print_json(delivery)
    else:
        _print_deliveries([delivery])


@deliveries.command()
def erase(delivery_id: DeliveryId) -> None:
    """Erase a delivery's content. Its run keeps its own."""
    from stead.cli import output

    connect().erase_delivery(delivery_id)
    output.say(f"Erased {delivery_id}.")


def _next_time(schedule: "ScheduleInfo") -> str:
    from zoneinfo import ZoneInfo

    if not schedule.next_times:
        return "paused"
    return f"{schedule.next_times[0].astimezone(ZoneInfo(schedule.timezone)):%Y-%m-%d %H:%M}"


def _print_deliveries(found: "list[InboundDelivery]") -> None:
    from stead.cli import output

    rows = [
        (
            each.id,
            f"{each.agent}/{each.inbound}",
            each.status,
            f"{each.created_at:%Y-%m-%d %H:%M:%S}",
            each.run_id,
            each.error,
        )
        for each in found
    ]
    output.print_table(("delivery", "webhook", "status", "received", "run", "error"), rows, "No deliveries.")
