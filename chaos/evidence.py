"""All that a trial leaves to be judged."""

from dataclasses import dataclass, field
from datetime import datetime

from chaos.faults import Fault
from chaos.people import Json, Story
from chaos.probes import Stall
from chaos.script import Asked
from chaos.target import Visit


@dataclass
class Evidence:
    stories: list[Story]
    visits: list[Visit]
    asked: list[Asked]
    faults: list[Fault]
    stalls: list[Stall] = field(default_factory=list)

    @property
    def commits(self) -> list[Visit]:
        return [visit for visit in self.visits if visit.committed]

    @property
    def runs(self) -> list[tuple[Story, Json]]:
        return [(story, story.run) for story in self.stories if story.run]

    def events(self, type: str) -> list[Json]:
        return [event for story in self.stories for event in story.events if event["type"] == type]

    def removal_of(self, agent: str) -> Fault | None:
        """The deploy that removed this agent or sub-agent, if one did."""
        for fault in self.faults:
            if fault.kind == "deploy" and agent in (f"seasonal-{fault.release - 1}", f"helper-{fault.release - 1}"):
                return fault
        return None

    def neighbours_at(self, began: float, ended: float) -> list[Json]:
        """The neighbour's runs that were live at some time in between."""
        return [
            run
            for story, run in self.runs
            if story.plan.is_neighbour and timestamp(run["created_at"]) <= ended and began <= end_of(run)
        ]


def timestamp(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def end_of(run: Json) -> float:
    """When the run ended, or infinity."""
    if run["ended_at"] is None:
        return float("inf")
    return timestamp(run["ended_at"])
