"""An agent with hundreds of tools."""

from stead import Tool
from stead.testing import Call, Reply
from tests.harness import make_agent


def declare(name, description):
    options = {"input_schema": {}, "handler": lambda ctx, arguments: name, "effect": "read", "trusted": True}
    return Tool.from_schema(name=name, description=description, **options)


async def test_tools_are_loaded_on_demand_and_the_prefix_holds(stead):
    tools = [declare(f"report_{number}", f"Get report number {number}. " + "Details. " * 50) for number in range(300)]
    agent = make_agent(*tools, declare("getWeather", "Get the forecasts for a city."))

    def call_found(request):
        return Reply(Call(request.results[0].content[0]["tool_name"]), thinking="Found it.")

    run = await stead.play(agent, [Reply(Call("find_tools", query="get a weather forecast")), call_found, "Sunny."])

    first, *_, last = stead.model.requests
    assert (run["status"], last.results[0].text) == ("resolved", "getWeather")
    assert sum(tool.get("defer_loading", False) for tool in first.body["tools"]) == 301
    assert first.body["tools"] == last.body["tools"]
    assert run["usage"]["cache_read_tokens"] > 0
    assert run["usage"]["cache_write_tokens"] < 5000
