import base64

import pytest
from mcp_types import CallToolResult

from stead.mcp.results import error_of, value_of
from stead.tools.results import render
from tests.model.exchange import png

PNG = {"type": "image", "data": base64.b64encode(png()).decode(), "mimeType": "image/png"}


def result(*content, structured=None):
    parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]
    return CallToolResult.model_validate({"content": parts, "structuredContent": structured})


def blob(data, kind):
    return {
        "type": "resource",
        "resource": {"uri": "file:///a", "mimeType": kind, "blob": base64.b64encode(data).decode()},
    }


@pytest.mark.parametrize(
    ("texts", "structured", "value"),
    [
        (['{\n  "b": 2, "a": 1\n}'], {"a": 1, "b": 2}, {"a": 1, "b": 2}),
        (["Sent."], {"result": "Sent."}, {"result": "Sent."}),
        (["1", '{"a": 2}'], {"result": [1, {"a": 2}]}, {"result": [1, {"a": 2}]}),
        (['{"total": 3}', "Stale."], {"total": 3}, {"total": 3, "_text": "Stale."}),
        (['{"total": 4}'], {"total": 3}, {"total": 3, "_text": '{"total": 4}'}),
        (["Page 1 of 9."], [1, 2], [[1, 2], "Page 1 of 9."]),
        (["Stale."], {"_text": "Own."}, [{"_text": "Own."}, "Stale."]),
    ],
)
def test_text_beside_structured_content_is_kept_unless_it_is_a_copy(texts, structured, value):
    assert value_of(result(*texts, structured=structured)) == value


@pytest.mark.parametrize(
    ("part", "shown"),
    [
        ({"type": "resource_link", "uri": "file:///a", "name": "a", "description": "The log."}, "The log."),
        ({"type": "resource", "resource": {"uri": "file:///a", "text": "Hi"}}, "[The resource file:///a]\nHi"),
        (blob("a;é".encode(), "text/csv"), "a;é"),
        (blob(b"PK\3\4", "application/zip"), "4 bytes was left out: it is not a PDF"),
        ({"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}, "audio was left out"),
    ],
)
def test_every_part_is_shown_or_named(part, shown):
    assert shown in render(value_of(result(part))).text


def test_text_structured_content_and_an_image_all_arrive():
    rendered = render(value_of(result("Stale.", PNG, structured={"total": 3})))
    assert (rendered.text, len(rendered.media)) == ('{"total":3}\nStale.', 1)


def test_an_error_keeps_its_structured_content():
    said = error_of(result("Refused.", PNG, structured={"retry_in": 60}))
    assert said.splitlines() == ["Refused.", "[A file was left out: an error cannot hold one.]", '{"retry_in":60}']
