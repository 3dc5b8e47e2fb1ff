"""People who have signed in through the OpenID provider."""

from fastapi import APIRouter

from stead.api.backend import Back, Cursor, Limit, Page, Who, position
from stead.api.listing import During, TenantFilter
from stead.api.routing import Route
from stead.core.errors import Conflict
from stead.core.slack import SlackLink
from stead.store import people, slack_links
from stead.store.people import Person

router = APIRouter(prefix="/v1/people", tags=["tenants"], route_class=Route)


class ListedPerson(Person):
    slack: SlackLink | None


@router.get("")
async def list_people(
    back: Back, who: Who, tenant: TenantFilter, during: During, cursor: Cursor = None, limit: Limit = 100
) -> Page[ListedPerson]:
    """In the order of their first sign-in, which `since` and `until` go by."""
    who.require("admin")
    async with back.db.connection() as connection:
        found = await people.search(connection, tenant, position(cursor, 0), limit + 1, during)
        links = await slack_links.of_people(connection, [person.id for _, person in found])
    return Page.of([(seq, ListedPerson(**dict(person), slack=links.get(person.id))) for seq, person in found], limit)


@router.put("/{person_id}/disabled", status_code=204)
async def disable_person(person_id: str, back: Back, who: Who) -> None:
    """Their sessions, tokens and streams end, and they cannot sign in. Their decisions stand."""
    who.require("admin")
    if person_id == who.key_id:
        raise Conflict("You cannot disable yourself. Ask another admin.")
    async with back.db.connection() as connection:
        await people.get(connection, person_id, who.scope)
        await people.disable(connection, person_id)


@router.delete("/{person_id}/disabled", status_code=204)
async def enable_person(person_id: str, back: Back, who: Who) -> None:
    """They can sign in again. Their earlier sessions and tokens stay dead."""
    who.require("admin")
    async with back.db.connection() as connection:
        await people.get(connection, person_id, who.scope)
        await people.enable(connection, person_id)
