"""Asks a run's user to sign in to an MCP server, and lets their runs go on once they have."""

import secrets

from stead.core.consent import LINK_PATH, ConsentRequest, SignIn, request_id, server_id
from stead.core.errors import Conflict, NotFound
from stead.core.records import Decision, Review, Verdict
from stead.runs import reviewing
from stead.store import consents, keys, reviews, runs
from stead.store.consents import REQUESTS
from stead.store.database import Connection, Database
from stead.store.runs import RunRow, RunTx
from stead.temporal import Temporal


async def request(db: Database, run_id: str, sign_in: SignIn) -> str | None:
    """Note that a run needs its user to sign in. If they are not to be asked, returns why."""
    server = server_id(sign_in.server_url)
    async with runs.locked(db, run_id) as tx:
        if tx.run.halted:
            return f"The user has to sign in to {sign_in.host}, and the run has stopped."
        earlier = await consents.request_of(tx.connection, run_id, server)
        if earlier is None:
            await REQUESTS.insert(tx.connection, [ConsentRequest(request_id(run_id, server), run_id, server, sign_in)])
            return None
        review = await _review_of(tx.connection, earlier)
        if review and review.decision and review.decision.verdict == "reject":
            return f"The user declined to sign in to {sign_in.host}."
        if review and review.decision:  # What they granted then is no longer enough.
            if sign_in.lacks is not None and sign_in.lacks == earlier.request.lacks:
                return (
                    f"The user has signed in again for the scopes that {sign_in.host} asked for, and it still refuses."
                )
            earlier.review_id = None
            earlier.link_hash = None
        earlier.request = sign_in
        await REQUESTS.update(tx.connection, earlier)
        return None


async def awaited(tx: RunTx, server: str, seconds: float) -> str | None:
    """The id of the review that the run has to wait for before it uses this server. It is opened if need be."""
    wanted = await consents.request_of(tx.connection, tx.run.id, server)
    if wanted is None or tx.run.halted:
        return None
    if review := await _review_of(tx.connection, wanted):
        return None if review.decision else review.id
    secret = secrets.token_urlsafe(32)
    link = wanted.request.base_url + LINK_PATH.format(secret=secret)
    opened = await reviewing.open_review(
        tx,
        "call",
        seconds,
        summary=f"Sign in to {wanted.request.host}",
        why="The agent's tools act as its user on this server, which needs that user's consent.",
        risk="The agent can then use that account in this user's later runs too.",
        link=link,
        preview=link,  # For the pages and clients that show a confirmation, and do not know `link`.
        user=True,
    )
    wanted.review_id = opened.review.id
    wanted.link_hash = keys.key_hash(secret)
    await REQUESTS.update(tx.connection, wanted)
    return opened.review.id


async def at_link(db: Database, secret: str) -> tuple[ConsentRequest, RunRow]:
    """What a link asks for, and the run whose user it asks. A link works only while its review is open."""
    async with db.connection() as connection:
        wanted = await consents.request_at_link(connection, keys.key_hash(secret))
        review = wanted and await _review_of(connection, wanted)
        if not (wanted and review):
            raise NotFound("This link is not known. Use the newest one that you were given.")
        if review.status != "open":
            raise Conflict("This link has been used, or is no longer needed.")
        return wanted, await runs.get(connection, wanted.run_id)


async def granted(db: Database, temporal: Temporal, run: RunRow, server: str) -> None:
    """Let every run go on that waits for this run's user to sign in to the server."""
    assert run.user
    async with db.connection() as connection:
        if (await runs.get(connection, run.id)).erased_at:  # The erasure came before the tokens, and missed them.
            await consents.forget(connection, run.tenant, run.user)
        waiting = await consents.unanswered(connection, run.tenant, run.user, server)
    for each in waiting:
        if asked := await _drop_unless_asked(db, each):
            await settle(db, temporal, asked, "approve")


async def _drop_unless_asked(db: Database, wanted: ConsentRequest) -> ConsentRequest | None:
    """A run that has not yet stopped to ask need not. Returns the request if it has a review by now."""
    async with runs.locked(db, wanted.run_id) as tx:
        await consents.drop_unasked(tx.connection, wanted.id)
        return await consents.request_of(tx.connection, wanted.run_id, wanted.server)


async def settle(db: Database, temporal: Temporal, wanted: ConsentRequest, verdict: Verdict) -> None:
    assert wanted.review_id
    async with runs.locked(db, wanted.run_id) as tx:
        decision = Decision(verdict=verdict, by="the user", at=tx.now, via="api")
        is_settled = await reviewing.settle(tx, wanted.review_id, decision)
    if is_settled:
        await temporal.signal(wanted.run_id, wanted.review_id, verdict)


async def _review_of(connection: Connection, wanted: ConsentRequest) -> Review | None:
    if wanted.review_id is None:
        return None
    return (await reviews.get(connection, wanted.review_id)).review
