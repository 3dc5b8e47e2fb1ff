"""The one reader, and the ways into it."""

import base64
import datetime
import io
import os
import re
import subprocess
import sys

import pypdf
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from mcp_types import CallToolResult
from PIL import ExifTags, Image

from stead import Document, File
from stead.builtins import Documents, Fetch, Sandbox
from stead.files import reading
from stead.files.file import UnreadableFile, distinct_names, safe_name
from stead.mcp.results import value_of
from stead.runs.requests import Attachment
from stead.testing import make_context
from stead.tools.results import render
from tests.files.samples import attachment, encrypted, mail, picture, repacked, size_of, word, workbook
from tests.loopback import Site
from tests.model.exchange import pdf

SHEET = "xl/worksheets/sheet1.xml"


def read(data, name="file"):
    return reading.read(File(name, data))


@pytest.mark.parametrize(
    ("name", "data"),
    [("a.xlsx", workbook(["Total", 42])), ("a.docx", word("Total 42")), ("a.eml", mail("Total 42"))],
    ids=["xlsx", "docx", "eml"],
)
async def test_file_is_read_the_same_way_wherever_it_comes_from(tmp_path, name, data):
    text = read(data).text
    (tmp_path / "attachments").mkdir()
    (tmp_path / "attachments" / name).write_bytes(data)
    resource = {"uri": "file:///a", "blob": base64.b64encode(data).decode()}
    from_mcp = CallToolResult.model_validate({"content": [{"type": "resource", "resource": resource}]})
    read_file = next(tool for tool in Sandbox().tools if tool.name == "read_file")

    assert re.search("Total.42", text)
    assert text in Attachment(**attachment(name, data)).content()[0]["text"]
    assert render(Document(data)).text == text
    assert render(value_of(from_mcp)).text.endswith(text)
    assert read_file(make_context(workspace=tmp_path), f"attachments/{name}") == text
    assert Documents(folder=tmp_path, include=["*"]).tools[1](f"attachments/{name}") == text
    with Site() as site:
        site.pages["/"] = (200, {"Content-Type": read(data).file.media_type}, data)
        assert (await Fetch(allow=[site.host]).tools[0](site.url)).endswith(text)


def test_cells_keep_their_meaning():
    cells = [
        (datetime.date(2026, 2, 1), "dd/mm/yyyy", "2026-02-01"),
        (datetime.datetime(2026, 2, 1, 9, 30), "m/d/yy h:mm", "2026-02-01 09:30:00"),
        (1.5, "[h]:mm", "36:00:00"),
        (0.075, "0%", "7.5%"),
        (7.5, '0.0"%"', "7.5"),
        (501, "00000", "00501"),
        (0.1 + 0.2, "General", "0.3"),
        (123456789012345, "General", "123456789012345"),
        (1234.567, "#,##0.00 [$€-407]", "1234.567 €"),
        (5, "[$-409]0", "5"),
        (True, "General", "TRUE"),
        ("a, b", "@", '"a, b"'),
    ]

    def fill(book, sheet):
        for row, (value, number_format, _) in enumerate(cells):
            sheet.write(row, 0, value, book.add_format({"num_format": number_format}))
        sheet.write_formula("A20", "=1+2", value=3)
        sheet.write_formula("A21", "=2+2", value="")
        sheet.conditional_format("A1:A2", {"type": "data_bar", "data_bar_2010": True})
        other = book.add_worksheet("Old")
        other.hide()
        other.write("C1000", "far")

    shown = [text for _, _, text in cells]
    assert read(workbook(fill=fill)).text.splitlines() == [
        *("[Sheet: Bills]", *shown, "3", "=2+2"),
        *("", "[Sheet: Old (hidden)]", ",,far"),
    ]


def test_sheet_that_states_a_wrong_size_is_read_whole():
    data = repacked(workbook([1, 2], [3, 4]), SHEET, lambda xml: xml.replace(b'ref="A1:B2"', b'ref="A1"'))
    assert read(data).text == "[Sheet: Bills]\n1,2\n3,4"


def test_word_document_is_read_with_its_tables_footer_and_accepted_changes():
    def fill(document):
        changes = "<w:del><w:r><w:delText>10</w:delText></w:r></w:del><w:ins><w:r><w:t>20</w:t></w:r></w:ins>"
        document.element.body.insert(1, parse_xml(f"<w:p {nsdecls('w')}>{changes}</w:p>"))
        for cell, text in zip(document.add_table(1, 3).rows[0].cells, ["Kettle", "", "5"], strict=True):
            cell.text = text
        document.sections[0].footer.paragraphs[0].text = "IBAN DE00"

    assert read(word("Pay:", fill)).text == "Pay:\n20\nKettle |  | 5\n\n[Footer]\nIBAN DE00"


def test_email_gives_its_attachments_and_a_bad_one_takes_no_other():
    found = read(mail("Grüße", bad_pdf=b"%PDF-1.7 torn", old_eml=mail("Earlier", bill_xlsx=workbook([42]))))

    assert found.text == "From: Zoë <zoe@example.com>\nSubject: Rechnung für März\n\nGrüße"
    assert [(each.file.name, bool(each.problem)) for each in found.family[1:]] == [
        ("bad.pdf", True),
        ("old.eml", False),
        ("bill.xlsx", False),
    ]
    assert found.family[-1].text.endswith("42")


def test_page_is_read_as_its_text_in_its_own_charset():
    page = '<html><meta charset="shift_jis"><script>x()</script><p>請求書</p>'
    assert read(page.encode("shift_jis")).text == "請求書"


def test_page_that_the_parser_gives_up_on_says_so():
    assert "The rest of the page cannot be read" in read(b"<html>" + b"<font>line" * 300 + b"Total").text


def test_phone_photo_is_scaled_and_turned_upright():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photo = picture(4032, 3024, "JPEG", exif=exif) + os.urandom(4_400_000)

    assert size_of(read(photo).media) == (1500, 2000)
    assert size_of(read(picture(40, 30, "JPEG", exif=exif)).media) == (30, 40)


@pytest.mark.parametrize(
    ("format", "mode"), [("PNG", "P"), ("PNG", "LA"), ("PNG", "I;16"), ("GIF", "P"), ("WEBP", "RGBA"), ("JPEG", "CMYK")]
)
def test_large_image_of_any_mode_is_scaled(format, mode):
    assert size_of(read(picture(100, 4000, format, mode)).media) == (50, 2000)


def test_pdf_that_only_restricts_copying_is_sent_without_its_encryption():
    sent = base64.b64decode(read(encrypted(pdf("Total 42"), "")).media["source"]["data"])
    assert not pypdf.PdfReader(io.BytesIO(sent)).is_encrypted


REFUSED = {
    "locked.pdf": (lambda: encrypted(pdf("Bill"), "secret"), "encrypted"),
    "torn.pdf": (lambda: pdf("Bill")[:300], "damaged"),
    "bomb.pdf": (lambda: pdf(" " * 31_000_000), "unpack"),
    "error-page.pdf": (lambda: b"<html>Not found</html>", "not application/pdf"),
    "torn.xlsx": (lambda: workbook([1])[:900], "damaged"),
    "garbled.xlsx": (lambda: repacked(workbook([1]), SHEET, lambda xml: xml[:-60]), "damaged"),
    "bomb.xlsx": (lambda: repacked(workbook([1]), SHEET, lambda xml: xml + b" " * 6_000_000), "unpack"),
    "repeats.xlsx": (lambda: workbook(["x" * 30_000] * 400), "characters"),
    "locked.xlsx": (lambda: b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
    "old.xls": (lambda: b"\xd0\xcf\x11\xe0" + bytes(600), "old Office format"),
    "bomb.docx": (lambda: repacked(word(""), "word/document.xml", lambda xml: xml + b" " * 9_000_000), "unpack"),
    "bomb.png": (lambda: picture(10_000, 10_000, mode="1"), "pixels"),
    "torn.jpg": (lambda: picture(300, 300, "JPEG")[:-500], "damaged"),
    "empty.xlsx": (lambda: b"", "it is empty"),
    "stray.csv": (lambda: b"item,price\nkettle,\x005\n", "line 2 has a NUL"),
    "crowded.eml": (lambda: mail("Hi", **{f"{n}_txt": b"" for n in range(200)}), "parts"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusal_names_the_file_and_the_cause(name):
    make, cause = REFUSED[name]
    with pytest.raises(ValueError, match=f"the file '{name}' cannot be used: .*{cause}"):
        Attachment(**attachment(name, make()))


def test_reading_ends_when_its_time_is_up(monkeypatch):
    monkeypatch.setattr(reading, "SECONDS", 0.05)
    endless = repacked(workbook([1]), SHEET, lambda xml: xml.replace(b'<row r="1"', b'<row r="99999999999"'))
    with pytest.raises(UnreadableFile, match="takes more than"):
        read(endless)


@pytest.mark.parametrize(
    ("name", "safe"),
    [
        ("März 2026.pdf", "März 2026.pdf"),
        ("../../.ssh/.config", "config"),
        ("C:\\scans\\a.pdf", "a.pdf"),
        ('a"\r\nSet-Cookie: b.txt', "a_Set-Cookie_ b.txt"),
        ("bill\u202efdp.exe", "billfdp.exe"),
        ("..", "file"),
        ("nul.txt", "_nul.txt"),
        ("é" * 300 + ".pdf", "é" * 98 + ".pdf"),
    ],
)
def test_name_is_made_safe_to_save_under(name, safe):
    assert safe_name(name) == safe


def test_repeated_names_are_numbered():
    assert distinct_names(["a.pdf", "A.pdf", "a (2).pdf"]) == ["a.pdf", "A (2).pdf", "a (2) (2).pdf"]


def test_file_that_cannot_be_returned_takes_no_other():
    result = render([File("big.bin", bytes(25_000_001)), File("odd", None), File("a.csv", "é")])

    assert result.files == [File("a.csv", "é".encode(), "text/csv")]
    assert result.text.count("was left out") == 2


def test_readers_libraries_are_not_imported_until_a_file_is_read():
    code = "import sys, stead.worker.serve; print({'pypdf', 'PIL', 'openpyxl', 'docx'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
