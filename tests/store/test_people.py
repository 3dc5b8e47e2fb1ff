from dataclasses import replace
from datetime import UTC, datetime, timedelta

from stead.store import people
from stead.store.people import Access, Profile
from tests.harness import unique


async def test_a_person_is_as_their_newest_token_says_until_disabled(service):
    subject = unique("ann")
    profile = Profile("https://idp.example", subject, f"{subject}@example.com", "Ann", datetime.now(UTC))
    older = replace(profile, issued_at=profile.issued_at - timedelta(minutes=1))
    async with service.db.connection() as connection:
        ann = await people.record_sign_in(connection, profile, Access("acme", ("review",), ("finance",)))
        assert await people.record_sign_in(connection, older, Access("acme", ("admin",))) == ann
        assert await people.find_by_email(connection, profile.email.upper()) == ann
        assert await people.find_by_email(connection, profile.email, "globex") is None

        caller = await people.caller(connection, ann.id)
        assert (caller.kind, caller.key_id, caller.name, caller.groups) == ("person", ann.id, ann.email, ("finance",))

        await people.disable(connection, ann.id)
        assert await people.caller(connection, ann.id) is None
