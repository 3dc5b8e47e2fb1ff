"""Files for tests. Workbooks come from XlsxWriter, which shares no code with the reader."""

import base64
import io
import zipfile
from email.message import EmailMessage

import docx
import pypdf
import xlsxwriter
from PIL import Image


def attachment(name, data):
    return {"name": name, "data": base64.b64encode(data).decode()}


def picture(width, height, format="PNG", mode="RGB", **options):
    data = io.BytesIO()
    Image.new(mode, (width, height)).save(data, format, **options)
    return data.getvalue()


def size_of(block):
    with Image.open(io.BytesIO(base64.b64decode(block["source"]["data"]))) as image:
        return image.size


def workbook(*rows, fill=None):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True}) as book:
        sheet = book.add_worksheet("Bills")
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        if fill:
            fill(book, sheet)
    return data.getvalue()


def word(text, fill=None):
    document = docx.Document()
    document.add_paragraph(text)
    if fill:
        fill(document)
    data = io.BytesIO()
    document.save(data)
    return data.getvalue()


def mail(text, **attached):
    """Each keyword is a file, with `_` for the dot in its name."""
    message = EmailMessage()
    message["From"] = "Zoë <zoe@example.com>"
    message["Subject"] = "Rechnung für März"
    message.set_content("See the HTML part.")
    message.add_alternative(f"<html><p>{text}</p></html>", subtype="html", charset="iso-8859-1")
    for name, data in attached.items():
        message.add_attachment(data, "application", "octet-stream", filename=name.replace("_", "."))
    return message.as_bytes()


def encrypted(pdf, password):
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(pdf))
    writer.encrypt(password, "the owner's", algorithm="AES-128")
    data = io.BytesIO()
    writer.write(data)
    return data.getvalue()


def repacked(archive, name, change):
    """An Office file with one of its parts changed."""
    data = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as new:
        for each in old.namelist():
            new.writestr(each, change(old.read(each)) if each == name else old.read(each))
    return data.getvalue()
