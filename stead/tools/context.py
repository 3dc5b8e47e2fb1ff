"""What a tool is told about the run that calls it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stead.core.errors import SteadError
from stead.core.records import Decision, Effect, Review
from stead.files.file import File


@dataclass(frozen=True, kw_only=True)
class Context:
    """Passed to hooks, and to any tool with a parameter of this type. The model never sees it."""

    run_id: str
    conversation_id: str = ""
    """The same for every run of a conversation, and for their sub-agents."""
    tenant: str
    user: str | None = None
    business_id: str | None = None
    input: Any = None
    """The run's input, as an instance of the agent's `input` model when it has one."""
    attachments: Sequence[File] = ()
    """The conversation's attachments so far, oldest first. An email is followed by its own. They are untrusted."""
    effects: Sequence[Effect] = ()
    """The run's earlier writes. An approval rule also sees those asked for earlier in the same step, as `pending`."""
    earlier_effects: Sequence[Effect] = ()
    """The writes of the conversation's earlier runs, oldest first.

    Behind a gateway, a tool with an approval rule gets the writes of the caller's other calls in the last 24 hours.
    """
    reviews: Sequence[Review] = ()
    """For a check of the final answer: the run's decided reviews."""
    approval: Decision | None = None
    """The decision that let this call run."""
    idempotency_key: str = ""
    """The same for every attempt at one write. Pass it to the system that you change."""
    deps: Any = None
    """What the agent's `lifespan` yielded."""
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    workspace: Path | None = None
    _callback_url: str | None = field(default=None, repr=False)
    _account: Any = field(default=None, repr=False)
    """An `Account`, on an agent with a server that the run's user signs in to."""

    @property
    def callback_url(self) -> str:
        """A POST to it settles this call, once the tool has returned `Pending`. It needs no key, so keep it private."""
        if self._callback_url is None:
            raise SteadError("Only a tool's call has a callback URL, and only on a worker with STEAD_PUBLIC_URL set.")
        return self._callback_url
