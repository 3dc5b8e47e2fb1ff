import json
import logging

from stead import tool
from stead.telemetry.logs import Formatter
from stead.testing import Call, Reply
from tests.harness import make_agent


async def test_log_lines_are_json_with_the_run_id_and_without_personal_data(stead, caplog):
    @tool(effect="read")
    def look() -> None:
        logging.getLogger("theirs").warning("Looking for %s", "buyer@example.com")
        raise KeyError("+1 415 555 0100")

    caplog.handler.setFormatter(Formatter(as_json=True))
    run = await stead.play(make_agent(look), [Reply(Call("look")), "Done."])

    theirs, ours = [
        entry for line in caplog.text.splitlines() if (entry := json.loads(line)).get("run_id") == run["id"]
    ][:2]
    assert theirs["message"] == "Looking for [email]"
    assert ours["exception"].endswith("KeyError: '[phone]'")
