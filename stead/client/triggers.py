"""What the clients can do with schedules and deliveries. Each function becomes a method of both."""

from stead.client import exchange
from stead.client.exchange import Exchange, Steps
from stead.client.operations import Moment, id_of, items
from stead.client.reading import read
from stead.core.records import Run
from stead.core.triggers import DeliveryStatus, InboundDelivery, ScheduleInfo


def schedules(
    api: Exchange, *, agent: str | None = None, tenant: str | None = None, since: Moment = None, until: Moment = None
) -> Steps[list[ScheduleInfo]]:
    """The schedules in force, with their next times."""
    query = {"agent": agent, "tenant": tenant, "since": since, "until": until}
    return [read(ScheduleInfo, each) for each in (yield from items(api, "schedules", query=query))]


def trigger_schedule(api: Exchange, agent: str, name: str, *, idempotency_key: str | None = None) -> Steps[Run]:
    """Start a schedule's run now. While its last run is live, that one is returned instead."""
    path = ["schedules", id_of(agent), id_of(name), "trigger"]
    return read(Run, (yield from api.call("POST", path, key=exchange.idempotency_key(idempotency_key))))


def deliveries(
    api: Exchange,
    *,
    agent: str | None = None,
    inbound: str | None = None,
    status: DeliveryStatus | str | None = None,
    tenant: str | None = None,
    since: Moment = None,
    until: Moment = None,
    limit: int | None = 50,
) -> Steps[list[InboundDelivery]]:
    """What inbound webhooks have received, newest first. `limit=None` gives them all."""
    query = {"agent": agent, "inbound": inbound, "status": status, "tenant": tenant, "since": since, "until": until}
    return [read(InboundDelivery, each) for each in (yield from items(api, "deliveries", query=query, limit=limit))]


def delivery(api: Exchange, delivery: InboundDelivery | str) -> Steps[InboundDelivery]:
    """The delivery as it is now, with its headers and its body."""
    return read(InboundDelivery, (yield from api.call("GET", ["deliveries", id_of(delivery)])))


def retry_delivery(api: Exchange, delivery: InboundDelivery | str) -> Steps[InboundDelivery]:
    """Give a failed delivery to the handler that is deployed now."""
    path = ["deliveries", id_of(delivery), "retry"]
    return read(InboundDelivery, (yield from api.call("POST", path, repeatable=True)))


def erase_delivery(api: Exchange, delivery: InboundDelivery | str) -> Steps[None]:
    """Erase a delivery's content. Its run keeps its own."""
    yield from api.call("DELETE", ["deliveries", id_of(delivery)], repeatable=True)
