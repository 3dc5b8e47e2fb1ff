"""The same JSON as Temporal's default converter makes, without its inspection of a record's types for each payload."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter
from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    CompositePayloadConverter,
    DataConverter,
    DefaultPayloadConverter,
    JSONPlainPayloadConverter,
)

_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)


class _Records(JSONPlainPayloadConverter):
    def to_payload(self, value: Any) -> Payload | None:
        if not dataclasses.is_dataclass(value):
            return super().to_payload(value)
        # Defaults are written too: a history must mean the same after a default has changed.
        return Payload(metadata={"encoding": self.encoding.encode()}, data=_adapter(type(value)).dump_json(value))

    def from_payload(self, payload: Payload, type_hint: type | None = None) -> Any:
        if not dataclasses.is_dataclass(type_hint):
            return super().from_payload(payload, type_hint)
        return _adapter(type_hint).validate_json(payload.data)


class _Converter(CompositePayloadConverter):
    def __init__(self) -> None:
        defaults = DefaultPayloadConverter.default_encoding_payload_converters
        super().__init__(*(_Records() if isinstance(each, JSONPlainPayloadConverter) else each for each in defaults))


CONVERTER = dataclasses.replace(DataConverter.default, payload_converter_class=_Converter)
