import dataclasses
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from temporalio.converter import DataConverter

from stead.core import protocol
from stead.workflows.payloads import CONVERTER

RECORDS = [record for record in vars(protocol).values() if dataclasses.is_dataclass(record)]
OURS, DEFAULT = CONVERTER.payload_converter, DataConverter.default.payload_converter


@pytest.mark.parametrize("record", RECORDS)
@settings(max_examples=15)
@given(data=st.data())
def test_records_read_and_write_as_with_the_default_converter(record, data):
    value = data.draw(
        st.from_type(record).filter(
            lambda made: "Infinity" not in (text := json.dumps(dataclasses.asdict(made))) and "NaN" not in text
        )
    )
    assert DEFAULT.from_payloads(OURS.to_payloads([value]), [record]) == [value]
    assert OURS.from_payloads(DEFAULT.to_payloads([value]), [record]) == [value]
