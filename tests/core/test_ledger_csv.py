import csv
import io
from datetime import UTC, datetime

import pytest

from stead.core import ledger_csv
from stead.core.incidents import LedgerEffect


def read_back(text):
    names = dict.fromkeys(("id", "run_id", "tool", "idempotency_key", "tenant", "agent", "business_id"), text)
    effect = LedgerEffect(**names, step=1, arguments={}, outcome="done", at=datetime.now(UTC), approvers=[text])
    (row,) = csv.DictReader(io.StringIO((ledger_csv.header() + ledger_csv.rows([effect])).decode(), newline=""))
    return {row["business_id"], row["approvers"], row["tool"]}


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t1", "\r1", "  =1", "\uff1d1"])
def test_formula_becomes_text(text):
    assert read_back(text) == {f"'{text}"}


@pytest.mark.parametrize("text", ["A-17", 'a,"b"\r\n=c', "Zoë 🙂"])
def test_other_text_is_kept_in_one_cell(text):
    assert read_back(text) == {text}
