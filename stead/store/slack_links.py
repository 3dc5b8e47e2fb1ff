"""Which Slack user is which person."""

from collections.abc import Sequence

import asyncpg

from stead.core.errors import Conflict
from stead.core.slack import SlackLink, SlackUser
from stead.store.database import Connection
from stead.store.people import Person

# A link is void once the provider has moved its person to another tenant.
_IN_FORCE = "slack_links link JOIN people ON people.id = person_id AND people.tenant = link.tenant"
_DELETE_VOID = (
    "DELETE FROM slack_links link USING people"
    " WHERE people.id = person_id AND people.tenant != link.tenant AND (link.tenant = $1 OR person_id = $2)"
)
_INSERT = "INSERT INTO slack_links (person_id, tenant, team_id, user_id, linked_by) VALUES ($1, $2, $3, $4, $5)"


async def link(connection: Connection, person: Person, user: SlackUser, by: str) -> SlackLink:
    """Link a person, in place of any link that they have."""
    await connection.execute(_DELETE_VOID, person.tenant, person.id)
    try:
        record = await connection.fetchrow(
            f"{_INSERT} ON CONFLICT (person_id) DO UPDATE"
            " SET team_id = $3, user_id = $4, linked_by = $5, linked_at = now() RETURNING *",
            *(person.id, person.tenant, user.team_id, user.user_id, by),
        )
    except asyncpg.UniqueViolationError as error:
        raise Conflict(f"The Slack user {user.user_id} is linked to another person. Unlink them first.") from error
    return SlackLink.model_validate(dict(record), extra="ignore")


async def link_if_new(connection: Connection, person: Person, user: SlackUser) -> None:
    """Link a person who has never been linked or unlinked."""
    await connection.execute(_DELETE_VOID, person.tenant, person.id)
    values = (person.id, person.tenant, user.team_id, user.user_id, None)
    await connection.execute(f"{_INSERT} ON CONFLICT DO NOTHING", *values)


async def unlink(connection: Connection, person: Person) -> None:
    await connection.execute(
        f"{_INSERT} ON CONFLICT (person_id) DO UPDATE SET tenant = $2, team_id = NULL, user_id = NULL",
        *(person.id, person.tenant, None, None, None),
    )


async def person_id_of(connection: Connection, tenant: str, user: SlackUser) -> str | None:
    select = f"SELECT person_id FROM {_IN_FORCE} WHERE link.tenant = $1 AND team_id = $2 AND user_id = $3"
    person_id: str | None = await connection.fetchval(select, tenant, user.team_id, user.user_id)
    return person_id


async def of_people(connection: Connection, person_ids: Sequence[str]) -> dict[str, SlackLink]:
    select = f"SELECT link.* FROM {_IN_FORCE} WHERE person_id = ANY($1) AND user_id IS NOT NULL"
    records = await connection.fetch(select, person_ids)
    return {record["person_id"]: SlackLink.model_validate(dict(record), extra="ignore") for record in records}
