"""The events of the trace, as the OpenAPI document shows them."""

import dataclasses
import functools
import operator
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from stead.core.chat import ConfirmationEvent, TurnEndedEvent
from stead.core.events import EventData


def _model_of(event: type[EventData]) -> type[BaseModel]:
    fields: dict[str, Any] = {"seq": int, "type": Literal[event.type_name], "at": datetime}
    for field in dataclasses.fields(event):  # type: ignore[arg-type]
        description = "Free text, redacted." if field.name in event.free_text else None
        default = None if field.default is None else ...
        fields[field.name] = (field.type, Field(default, description=description))
    name = f"{event.type_name.title().replace('_', '')}Event"
    return create_model(name, __doc__=event.__doc__, __config__=ConfigDict(extra="allow"), **fields)


_ANY_EVENT = functools.reduce(
    operator.or_, [*map(_model_of, EventData.TYPES.values()), ConfirmationEvent, TurnEndedEvent]
)

EventPage = create_model(
    "Page_Event_",  # As the document names every other page, and as generated clients know this one.
    __doc__="A page of events. More types of event may be added.",
    items=list[Annotated[_ANY_EVENT, Field(discriminator="type")]],  # type: ignore[valid-type]
    next=(str | None, None),
)
