import itertools
import sqlite3
from collections import ChainMap, deque
from contextlib import closing
from dataclasses import dataclass
from types import MappingProxyType, SimpleNamespace
from xml.etree import ElementTree

import httpx2
import numpy
import pandas
import pytest

from stead import Partial
from stead.tools import results
from stead.tools.results import masked, render


@dataclass
class Report:
    table: object


class Order:
    def __init__(self):
        self.id = "A-17"
        self.itself = self


class Money:
    def __str__(self):
        return "$5"


def test_a_dataframe_arrives_whole():
    frame = pandas.DataFrame({"n": range(80), "note": ["x" * 200] * 80})
    assert render(frame).value == [{"n": n, "note": "x" * 200} for n in range(80)]


@pytest.mark.parametrize(
    ("value", "data"),
    [
        (pandas.DataFrame({"k": ["a", "a"], "n": [1, 2]}).groupby("k").sum(), [{"k": "a", "n": 3}]),
        (pandas.DataFrame([[1, 2]], columns=["a", "a"]), {"columns": ["a", "a"], "rows": [[1, 2]]}),
        (
            pandas.DataFrame({"at": pandas.to_datetime(["2026-01-02", None]), "n": [1.5, None]}),
            [{"at": "2026-01-02T00:00:00", "n": 1.5}, {"at": None, "n": None}],
        ),
        (pandas.Series([1, None], dtype="Int64"), [1, None]),
        (pandas.Series({"a": 1}), {"a": 1}),
        (pandas.Series([1, 2], index=["a", "a"]), [["a", 1], ["a", 2]]),
        (pandas.Index(range(200)), list(range(200))),
        (numpy.arange(2000).reshape(2, 1000), [list(range(1000)), list(range(1000, 2000))]),
        ({"n": numpy.int64(3), "ok": numpy.True_}, {"n": 3, "ok": True}),
        (numpy.array(["2026-01-02"], dtype="datetime64[ns]"), ["2026-01-02T00:00:00.000000000"]),
        (numpy.array([(1, "a")], dtype=[("n", "i4"), ("s", "U1")]), [{"n": 1, "s": "a"}]),
        (Report(pandas.DataFrame({"n": [1]})), {"table": [{"n": 1}]}),
        (Report("\ud800"), {"table": "\ufffd"}),
        ([deque([1]), range(2), {"a": 1}.values()], [[1], [0, 1], [1]]),
        ([MappingProxyType({"a": 1}), ChainMap({"a": 1}), SimpleNamespace(a=1)], [{"a": 1}] * 3),
        ({1: "number", "1": "text"}, {"1": "number", "1 (str 1)": "text"}),
        (memoryview(b"\xff"), {"base64": "/w=="}),
        (Order(), {"id": "A-17", "itself": "[the Order that holds this]"}),
        (Money(), "$5"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_arrives_as_its_data(value, data):
    assert render(value).value == data


def test_a_drivers_rows_keep_every_column():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.row_factory = sqlite3.Row
        assert render(connection.execute("SELECT 1 AS id, 'a' AS name")).value == [{"id": 1, "name": "a"}]
        assert render(connection.execute("SELECT 1 AS id, 2 AS id").fetchone()).value == [["id", 1], ["id", 2]]


@pytest.mark.parametrize("value", [object(), httpx2.Response(200, text="Hi"), ElementTree.fromstring("<a>b</a>")])
def test_a_value_whose_data_is_out_of_reach_is_said_not_to_be_shown(value):
    assert render({"id": 1, "it": value}).value["it"].startswith("[Not shown")


def test_a_huge_array_is_read_only_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(results, "MAX_CHARACTERS", 1000)
    for endless in (numpy.broadcast_to(0, 10**12), Report(numpy.broadcast_to(0, (10**6, 10**6))), itertools.count()):
        assert "Cut here" in render(endless).text


@pytest.mark.parametrize(
    "wrap", [lambda rows: rows, lambda rows: {"rows": rows}, Report, lambda rows: Partial(rows, "")]
)
def test_looking_for_secrets_does_not_use_a_generator_up(wrap):
    assert "[1,2]" in render(masked(wrap(n for n in (1, 2)), str)).text


def test_looking_for_secrets_leaves_hooks_the_dataframe_itself():
    frame = pandas.DataFrame({"n": [1]})
    assert masked(frame, str) is frame
