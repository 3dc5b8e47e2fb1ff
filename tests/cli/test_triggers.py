import json

from typer.testing import CliRunner

from stead import Inbound, Schedule
from stead.cli import app
from stead.threads import off_loop
from tests.harness import eventually, make_agent


async def test_schedules_and_deliveries_are_listed_and_acted_on(stead, monkeypatch):
    for name, value in (("STEAD_URL", stead.url), ("STEAD_API_KEY", stead.key), ("ALERTS_SECRET", stead.key)):
        monkeypatch.setenv(name, value)
    schedule = Schedule("0 9 29 2 *", name="report", goal="Report.", timezone="Asia/Tokyo")
    agent = make_agent(
        triggers=[schedule, Inbound("alerts", lambda event: 1 / 0, verify="bearer", secret="ALERTS_SECRET")]
    )
    await stead.serve(agent)
    delivery = (await stead.http.post(f"/hooks/{agent.name}/alerts", content="Disk \x1b[2J full.")).json()["id"]
    await eventually(
        lambda: stead.sql("SELECT 1 FROM inbound_deliveries WHERE id = $1 AND status = 'failed'", delivery)
    )
    await stead.stop_workers()

    async def command(*arguments):
        result = await off_loop(CliRunner().invoke, app, arguments)
        assert result.exit_code == 0, result.exception
        return result.stdout

    assert "-02-29 09:00" in await command("schedules", "list", "--agent", agent.name)
    run_id = await command("schedules", "trigger", agent.name, "report")
    joining = ("--concurrency-key", "schedule:report", "--on-conflict", "join", "--detach")
    assert await command("run", agent.name, "Too.", *joining) == run_id
    assert "ZeroDivisionError" in await command("deliveries", "list", "--agent", agent.name)
    assert "Disk \\x1b[2J full." in await command("deliveries", "show", delivery)
    assert json.loads(await command("deliveries", "retry", delivery, "--json"))["status"] == "pending"
    await command("deliveries", "erase", delivery)
    assert "has been erased" in await command("deliveries", "show", delivery)
