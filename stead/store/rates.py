"""Tools' rate limits, which hold across workers."""

from stead.store.database import Connection


async def take(connection: Connection, tool: str, calls: int, seconds: float) -> float:
    """Count one call, unless that would be too many within the window. Returns how long to wait, or 0.

    Tools share a count when both their name and their limit are the same.
    """
    key = f"{tool} {calls}/{seconds:g}"
    await connection.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", f"rate of {key}")
    forget = "DELETE FROM tool_uses WHERE tool = $1 AND at <= clock_timestamp() - make_interval(secs => $2)"
    await connection.execute(forget, key, seconds)
    ((count, age),) = await connection.fetch(
        "SELECT count(*), clock_timestamp() - min(at) FROM tool_uses WHERE tool = $1", key
    )
    if count >= calls:
        return float(max(seconds - age.total_seconds(), 0.01))
    await connection.execute("INSERT INTO tool_uses VALUES ($1, clock_timestamp())", key)
    return 0
