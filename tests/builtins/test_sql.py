"""SQL, against a database of the test's own."""

import asyncio
import re
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg
import pytest

from stead import ToolError
from stead.builtins import SQL
from tests.pgbouncer import PgBouncer, needs_pgbouncer

SHOP = """
CREATE TABLE orders (id serial PRIMARY KEY, total numeric, paid boolean, note text);
CREATE TABLE salaries (amount integer);
INSERT INTO orders (total, paid) SELECT 19.90, true FROM generate_series(1, 300);
CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM orders';
GRANT ALL ON orders, orders_id_seq TO clerk;
"""


@pytest.fixture(scope="module")
async def url(servers):
    """For a role that is allowed to write, so that only the transaction stands in the way."""
    parts = urlsplit(servers.postgres.url)._replace(path="/sql_tool")
    for address, statements in (
        (servers.postgres.url, ["CREATE DATABASE sql_tool", "CREATE ROLE clerk LOGIN PASSWORD 'clerk-word'"]),
        (parts.geturl(), [SHOP]),
    ):
        connection = await asyncpg.connect(address)
        for statement in statements:
            await connection.execute(statement)
        await connection.close()
    return parts._replace(netloc=f"clerk:clerk-word@{parts.netloc.rpartition('@')[2]}").geturl()


@pytest.mark.parametrize("ending", ["", ";", " -- the first", "; -- the first\n", " ; ;\n-- a; -- b"])
async def test_query_gives_exact_values(url, call, ending):
    query = f"SELECT id, id, total, paid, note, 'infinity'::date AS due, 'a;' AS s FROM orders WHERE id = 1{ending}"
    assert await call(SQL(url=url), "sql_query", query=query) == {
        "columns": ["id", "id", "total", "paid", "note", "due", "s"],
        "rows": [[1, 1, "19.90", True, None, "infinity", "a;"]],
    }


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM orders",
        "DELETE FROM orders RETURNING id",
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
        "SELECT wipe()",
        "SELECT nextval('orders_id_seq')",
        "SELECT set_config('transaction_read_only', 'off', true), wipe()",
        "COMMIT; DELETE FROM orders",
        "SELECT 1) AS a, (SELECT 2",
        "EXPLAIN ANALYZE DELETE FROM orders",
        "SELECT * FROM orders FOR UPDATE",
        "SELECT * FROM salaries",
        "SELECT $1",
        "",
    ],
)
async def test_anything_but_a_permitted_read_is_refused(url, call, query):
    sql = SQL(url=url)
    with pytest.raises(ToolError, match=r"Only a SELECT|Postgres refused"):
        await call(sql, "sql_query", query=query)
    assert (await call(sql, "sql_query", query="SELECT count(*) FROM orders"))["rows"] == [[300]]


async def test_rows_cells_and_the_whole_are_capped(url, call):
    sql = SQL(url=url, max_rows=10, max_characters=5000)
    many = await call(sql, "sql_query", query="SELECT generate_series(1, 1e12::bigint)")
    exact = await call(sql, "sql_query", query="SELECT id FROM orders ORDER BY id DESC LIMIT 10")
    wide = await call(sql, "sql_query", query="SELECT repeat('x', 100000) FROM orders")

    assert (len(many["rows"]), "cut" in many) == (10, True)
    assert (exact["rows"], "cut" in exact) == ([[n] for n in range(300, 290, -1)], False)
    assert ([len(row[0]) for row in wide["rows"]], "cut" in wide) == ([2000, 2000], True)


async def test_slow_query_is_stopped(url, call):
    with pytest.raises(ToolError, match=r"more than 0\.3 s"):
        await call(SQL(url=url, seconds=0.3), "sql_query", query="SELECT pg_sleep(30)")


async def test_administrator_role_is_refused(servers, call):
    with pytest.raises(ToolError, match="administrator's rights"):
        await call(SQL(url=servers.postgres.url), "sql_query", query="SELECT 1")


async def test_only_readable_tables_are_listed(url, call):
    listed = await call(SQL(url=url), "sql_tables")
    assert listed["rows"] == [["orders", "id integer, total numeric, paid boolean, note text"]]
    assert (await call(SQL(url=url), "sql_tables", containing="'"))["rows"] == []


async def test_long_run_of_semicolons_is_only_a_bad_query(url, call):
    with pytest.raises(ToolError, match="Postgres refused"):
        await call(SQL(url=url), "sql_query", query=";" * 29_000 + "x")


async def test_role_that_can_write_to_the_wal_is_warned_of_until_the_manuals_revoke(servers, url, call, caplog):
    await call(SQL(url=url), "sql_tables")
    manual = (Path(__file__).parents[2] / "docs" / "builtins.md").read_text()
    admin = await asyncpg.connect(urlsplit(servers.postgres.url)._replace(path="/sql_tool").geturl())
    await admin.execute(re.search(r"DO \$\$.*?\$\$;", manual, re.DOTALL)[0])
    await admin.close()

    with pytest.raises(ToolError, match="permission denied"):
        await call(SQL(url=url), "sql_query", query="SELECT pg_logical_emit_message(false, 'a', 'b')")
    assert caplog.text.count("can write to the WAL") == 1


@needs_pgbouncer
async def test_queries_share_a_poolers_connection_and_leave_nothing_on_it(url, call, tmp_path):
    with PgBouncer(tmp_path, url, size=1) as bouncer:
        sql = SQL(url=bouncer.url)
        found = await asyncio.gather(*(call(sql, "sql_query", query=f"SELECT {n}") for n in range(4)))
        await call(sql, "sql_query", query="SELECT pg_advisory_lock(7)")
        locks = await call(sql, "sql_query", query="SELECT count(*) FROM pg_locks WHERE objid = 7")
        with pytest.raises(ToolError, match="read-only"):
            await call(sql, "sql_query", query="SELECT wipe()")

    assert ([each["rows"] for each in found], locks["rows"]) == ([[[n]] for n in range(4)], [[0]])
