"""The life cycle of a runtime tool: one that Stead itself offers the model, and that changes only Stead's record.

The loop knows runtime tools only through this class. A subclass overrides the stages that it needs:

1. `definition`: what the model is shown.
2. `admit`: the reply has asked for it. It may refuse, or add parts: ordinary calls that it makes for the model.
3. `gate`: open the reviews that it needs.
4. `perform`: give the call its result.
5. `close`: the run ends before `perform` has done so.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from stead.agent import Agent
from stead.core.calls import Call
from stead.core.messages import ToolDefinition
from stead.core.protocol import CallReport
from stead.core.records import Review
from stead.engine.judgements import Judgement
from stead.model.prompt import Prompt
from stead.store.runs import RunRow, RunTx


@dataclass(frozen=True)
class Offer:
    """What a run that starts now is given."""

    agent: Agent
    tools: Sequence[str]
    """The names of the agent's own tools that the run gets."""
    granted: Sequence[str] | None
    """The names that the submission narrowed the run to, if it did."""
    deferred: bool
    """The agent's own tools are too many to show, and are loaded on demand."""


@dataclass(frozen=True)
class Use:
    """A call whose turn has come, under its run's lock."""

    tx: RunTx
    call: Call
    review: Review | None = None
    prepared: Any = None
    """What `prepare` returned."""
    seconds_left: float | None = None


class RuntimeTool:
    name: ClassVar[str]
    description: ClassVar[str]
    properties: ClassVar[dict[str, Any]]
    required: ClassVar[int] = 1
    """How many of the properties, from the first, must be given."""
    guidance: ClassVar[str | None] = None
    """A line for the system prompt."""
    is_read: ClassVar[bool] = False
    """It may run together with the reads beside it."""
    is_free: ClassVar[bool] = False
    """The call does not count against the budget for tool calls. Its parts do."""
    needs_gate: ClassVar[bool] = False
    prepares: ClassVar[bool] = False
    has_parts: ClassVar[bool] = False
    """Its call reports on its parts, so it is performed after every other call of its step."""
    hears_a_person: ClassVar[bool] = False
    """Its result is a person's own words, after which a write that was already made counts as new."""
    is_reserved: ClassVar[bool] = True
    """False if an agent without the feature may have a tool of its own by this name."""
    invalid_error: ClassVar[str] = "invalid_arguments"

    # Definition.

    def belongs_to(self, agent: Agent) -> bool:
        """Whether the agent has this feature."""
        raise NotImplementedError

    def schema(self, agent: Agent) -> dict[str, Any]:
        return self._closed(self.properties)

    def definition(self, offer: Offer) -> ToolDefinition | None:
        """What the model is shown. None for a run that is not offered the tool."""
        return self.described_for(offer.agent)

    def described_for(self, agent: Agent, description: str | None = None) -> ToolDefinition:
        schema = self.schema(agent)
        schema["properties"] = {name: _with_long_limit_in_words(shape) for name, shape in schema["properties"].items()}
        return {"name": self.name, "description": description or self.description, "input_schema": schema}

    def why_retired(self, call: Call) -> str | None:
        """What the model is told when a deploy has removed the feature, if there is more to say than for any tool."""
        return None

    # Admit.

    async def admit(self, run: RunRow, prompt: Prompt, call: Call, first_index: int, parts_so_far: int) -> list[Call]:
        """Check a call that fits the schema, and return its parts, indexed from `first_index`. Raises `ToolError`."""
        return []

    async def after_refusal(self, tx: RunTx, call: Call) -> None:
        """The call was invalid, or a reviewer has rejected it."""

    # Gate.

    async def prepare_gate(self, run: RunRow, call: Call) -> Any:
        """Do the slow part of `gate`, before the run's lock is taken."""

    async def gate(
        self, tx: RunTx, call: Call, parts: Sequence[Call], judged: Mapping[int, Judgement], prepared: Any
    ) -> None:
        """Open the call's review, if it needs one. `judged` is what the gate says of each part now, by its index."""

    # Perform.

    def has_begun(self, call: Call) -> bool:
        """Whether the call has started something that must be seen through, even if a deploy removes the feature."""
        return False

    async def prepare(self, run: RunRow, call: Call) -> Any:
        """With `prepares`: do the slow part of `perform`, before the run's lock is taken."""

    async def perform(self, use: Use) -> CallReport | None:
        """Give the call its result, or return what the workflow must wait for first."""
        raise NotImplementedError

    async def begin_part(self, tx: RunTx, part: Call) -> None:
        """Mark a part as begun, with its final arguments, or give it the reason why it does not run."""
        raise NotImplementedError

    def review_of_part(self, review: Review, part: Call) -> Review:
        """What a review says of one part, as a review of that part alone."""
        return review

    # Close.

    async def close(self, tx: RunTx, call: Call, review: Review | None) -> None:
        """Give the call a result as its run ends, if there is more to say than that the run stopped."""

    def _closed(self, properties: dict[str, Any]) -> dict[str, Any]:
        required = list(properties)[: self.required]
        return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


class RuntimeTools:
    """All of a worker's runtime tools, in the order in which a prompt lists them."""

    def __init__(self) -> None:
        self._by_name: dict[str, RuntimeTool] = {}

    def add(self, *tools: RuntimeTool) -> None:
        self._by_name |= {tool.name: tool for tool in tools}

    def of_call(self, call: Call) -> RuntimeTool | None:
        """The tool that a call is to, whichever agents have it. Only a call to a user's tool has a version."""
        tool = self._by_name.get(call.tool)
        if tool and (tool.is_reserved or not call.version):
            return tool
        return None

    def find(self, agent: Agent, call: Call) -> RuntimeTool | None:
        """The tool that performs this call for this agent."""
        tool = self.of_call(call)
        if tool and (tool.belongs_to(agent) or tool.has_begun(call)):
            return tool
        return None

    def offered(self, offer: Offer) -> list[tuple[RuntimeTool, ToolDefinition]]:
        tools = [tool for tool in self._by_name.values() if tool.belongs_to(offer.agent)]
        return [(tool, definition) for tool in tools if (definition := tool.definition(offer))]

    def definition(self, name: str, agent: Agent) -> ToolDefinition:
        """For a tool that is added to a prompt which did not offer it."""
        return self._by_name[name].described_for(agent)

    @property
    def owner_of_parts(self) -> RuntimeTool:
        """The tool whose parts a step's parts are. A call's record names no owner, so only one tool can have parts."""
        (owner,) = [tool for tool in self._by_name.values() if tool.has_parts]
        return owner

    def in_order(self, step: Iterable[Call]) -> list[Call]:
        """A step's calls, in the order in which they are seen through."""

        def place(call: Call) -> tuple[bool, int]:
            tool = self.of_call(call)
            return bool(tool and tool.has_parts), call.index

        return sorted(step, key=place)


def text_schema(limit: int) -> dict[str, Any]:
    return {"type": "string", "minLength": 1, "maxLength": limit}


def _with_long_limit_in_words(shape: dict[str, Any]) -> dict[str, Any]:
    """A `maxLength` of thousands makes llama.cpp drop the grammar that keeps all of a model's calls well formed."""
    if shape.get("maxLength", 0) <= 1000:
        return shape
    others = {name: value for name, value in shape.items() if name != "maxLength"}
    return {**others, "description": f"At most {shape['maxLength']} characters."}
