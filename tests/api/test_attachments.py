"""Files on a submission."""

import base64

import pytest

from stead.runs.requests import Attachment
from tests.harness import make_agent
from tests.model.exchange import pdf, png

PNG = png()
PDF = pdf("Bill")
TEXT = "name;price\nCafé “crème”;5 €\n"


def file(data, **fields):
    return {"data": base64.b64encode(data).decode(), **fields}


def shown(data, **fields):
    return Attachment(**file(data, **fields)).content()[-1]


async def test_attachments_reach_the_model_and_taint_the_run(stead):
    attachments = [file(PDF, name="bill.pdf"), file(PNG), {"text": TEXT}]
    run = await stead.play(make_agent(), ["Done."], attachments=attachments)

    content = stead.model.requests[0].messages[0]["content"]
    assert [base64.b64decode(block["source"]["data"]) for block in content if "source" in block] == [PDF, PNG]
    assert content[-1]["text"].startswith("<untrusted-") and TEXT in content[-1]["text"]
    assert run["taint"] == "the attachment bill.pdf"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_text_reads_the_same_however_it_was_saved(encoding, line_end):
    assert shown(TEXT.replace("\n", line_end).encode(encoding)) == Attachment(text=TEXT).content()[0]


@pytest.mark.parametrize("media_type", ["text/csv", "application/vnd.ms-excel", "application/octet-stream", "csv"])
def test_content_counts_for_more_than_the_type_that_a_browser_gave(media_type):
    assert TEXT in shown(TEXT.encode(), media_type=media_type)["text"]
    assert shown(PNG, media_type=media_type)["source"]["media_type"] == "image/png"


def test_named_charset_is_used():
    assert "請求書" in shown("請求書".encode("shift_jis"), media_type='text/plain; charset="Shift_JIS"')["text"]


@pytest.mark.parametrize(
    ("attachment", "cause"),
    [
        ({}, "either"),
        ({"data": "not base64!"}, "base64"),
        (file(b"PK\x03\x04\x14\0\0\0"), "not a PDF"),
        (file(b"RIFF\x24\0\0\0WAVEfmt "), "not a PDF"),
        (file(b"Hello", media_type="application/pdf"), "not application/pdf"),
        (file(b"caf\xe9", media_type="text/plain; charset=utf-8"), "charset"),
        (file(b"Hello", media_type="text/plain; charset=nonsense"), "charset"),
        (file(PNG[:45], name="torn.png"), "the file 'torn.png' cannot be used: it is damaged"),
        ({"text": "x" * 400_001}, "limit"),
    ],
)
async def test_unusable_attachment_is_refused_with_the_cause(stead, attachment, cause):
    assert cause in (await stead.submit("any", attachments=[attachment], expect=422))["detail"]
