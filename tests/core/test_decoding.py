import codecs
import random
import subprocess
import sys
import time

import pytest

from stead.builtins import web
from stead.core.decoding import decode

WESTERN = ["name:", "café", "Müller", "€5", "“quoted”", "—", "señor", "id,total", "12.50", "Ærø", "£9", "©", "a", "½"]
OTHER = ["日本語", "Привет", "😀", "שלום", "ไทย"]
ODD = [
    "",
    "a",
    "é",
    "a\x1a",
    "\x1b[31mred\x1b[0m",
    "+/v8 looks like UTF-7",
    "~{looks like HZ~}",
    "BMW,Citroën",
    "<meta charset=koi8-r>é",
    '<?xml version="1.0" encoding="utf-16"?>é',
    "x" * 300_000 + "é",
]
SAVED_AS = [
    ("utf-8", b""),
    ("utf-8", codecs.BOM_UTF8),
    ("utf-16-le", b""),
    ("utf-16-be", b""),
    ("utf-16-le", codecs.BOM_UTF16_LE),
    ("utf-16-be", codecs.BOM_UTF16_BE),
    ("utf-32-le", codecs.BOM_UTF32_LE),
    ("utf-32-be", codecs.BOM_UTF32_BE),
    ("cp1252", b""),
]


def corpus(words):
    """Seeded texts of 1 to 3,000 words. Each starts with a Latin-1 word, by which UTF-16 without a BOM is told."""
    chance = random.Random(1)
    yield from ODD
    for length in (0, 1, 2, 4, 20, 300, 3000):
        for _ in range(20):
            rest = [chance.choice(" ,\n") + chance.choice(words) for _ in range(length)]
            yield chance.choice(["name:", "café", "Ærø", "£9", "a"]) + "".join(rest)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("encoding", "bom"), SAVED_AS)
def test_text_is_read_however_it_was_saved(encoding, bom, line_end):
    words = WESTERN if encoding == "cp1252" else WESTERN + OTHER
    misread = [
        text[:40] for text in corpus(words) if decode(bom + text.replace("\n", line_end).encode(encoding)) != text
    ]

    assert misread == []


@pytest.mark.parametrize("charset", ["shift_jis", "utf-16", "utf-8-sig"])
def test_named_charset_is_used(charset):
    assert decode("請求書\r\n".encode(charset), charset) == "請求書\n"


@pytest.mark.parametrize("charset", ["utf-8", "nonsense"])
def test_text_that_is_not_in_the_named_charset_is_refused(charset):
    with pytest.raises(ValueError, match="charset"):
        decode(b"caf\xe9", charset)


def test_bytes_that_fit_no_encoding_are_read_without_a_guess():
    assert decode(b"caf\xe9 \x81") == "café \x81"


@pytest.mark.parametrize("missing", [1, 2, 3])
def test_page_that_is_cut_inside_a_character_is_still_utf_8(missing):
    assert web.decode("café 😀".encode()[:-missing], cut=True) == "café "


def test_stray_byte_does_not_spoil_a_labelled_page():
    assert web.decode("café ".encode() + b"\xff", "utf-8") == "café \ufffd"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "cp1252"])
def test_ten_megabytes_take_under_a_second(encoding):
    data = ("order 12, " * 1_000_000 + "é").encode(encoding)
    started = time.thread_time()
    decode(data)

    assert time.thread_time() - started < 1


def test_library_is_not_imported_until_it_is_needed():
    program = "import sys, stead.cli, stead.yaml_file; sys.exit('bs4' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
