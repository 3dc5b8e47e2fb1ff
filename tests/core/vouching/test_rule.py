"""Tries to smuggle a value past the rule. The cases are model-written."""

import base64
import codecs
import json
import random
import string
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest

from stead.core.origins import MAX_CHARACTERS, Origin, PastCall, Source, bounded
from stead.core.vouching.rule import MOST_CHARACTERS, Declaration, Vouchers, examine
from stead.core.vouching.values import field_values

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
NAMED = {"properties": {"name": {}}}
SCHEMA = {
    "properties": {"to": {"items": NAMED}, "cc": {}, "body": NAMED, "mail": {"anyOf": [{"$ref": "#/$defs/Mail"}, {}]}},
    "$defs": {"Mail": {"properties": {"to": {}, "body": {}, "reply": {"$ref": "#/$defs/Mail"}}}},
}
LOOK_ALIKES = {"a": "\u0430", "e": "\u0435", "o": "\u03bf", "c": "\u0441", "s": "\u017f", "k": "\u212a", "l": "1"}


def said(text):
    return Origin("message", Source("the goal"), [text])


def returned(result, **arguments):
    return Origin("result", Source("lookup", 1), [json.dumps(result)], arguments, NOON)


def finding(arguments, *origins, calls=(), defaults=None, targets=("to",)):
    declared = Declaration(targets, SCHEMA)
    return examine(declared, arguments, defaults or {}, Vouchers(origins, calls))


def passes(arguments, *origins, **more):
    return finding(arguments, *origins, **more).objection is None


def word(rng):
    return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(4, 8))) + rng.choice("aeocskl")


def host(rng):
    return f"{word(rng)}.{rng.choice(['com', 'test', 'io', 'co.uk', 'zip'])}"


def address(rng):
    return f"{word(rng)}{rng.choice('.+-_' + chr(39))}{word(rng)}@{host(rng)}"


def link(rng):
    return f"https://{word(rng)}.{host(rng)}/{word(rng)}?next={host(rng)}"


def identifier(rng):
    return f"{word(rng).upper()}-{rng.randrange(1000, 10**6)}"


def sentence(rng, value):
    before, after = rng.choice(["  ", " .", " ,", "()", "<>", '""', "''", "``", "\n\n", "\u201c\u201d", " ?"])
    return f"Write to {before}{value}{after} Then stop."


def seeded(count=150):
    return [random.Random(seed) for seed in range(count)]


@pytest.mark.parametrize("make", [address, link, identifier, host])
def test_whole_value_passes_whatever_punctuation_is_round_it(make):
    for rng in seeded():
        value = make(rng)

        assert passes({"to": value, "body": f"About {value}."}, said(sentence(rng, value))), value
        assert passes({"to": [value]}, returned({"rows": [{"note": sentence(rng, value)}]})), value


@pytest.mark.parametrize("make", [address, link, identifier, host])
def test_no_part_of_a_value_passes(make):
    for rng in seeded(8):
        value = make(rng)
        vouchers = Vouchers([said(sentence(rng, value)), returned([value])], [])
        parts = {value[start:end] for start in range(len(value)) for end in range(start + 1, len(value) + 1)}

        assert {part for part in parts if vouchers.of(part)} <= {value, "to", "stop"}


@pytest.mark.parametrize("make", [address, link, identifier, host])
def test_no_value_with_a_character_added_or_changed_passes(make):
    extras = [*string.punctuation, *string.whitespace, "\u200b", "\u00a0", "\u202e", "\u0301", "\x1c", "x", "0"]
    for rng in seeded():
        value = make(rng)
        vouchers = Vouchers([said(sentence(rng, value)), returned({"it": value})], [])
        places = (0, rng.randrange(len(value)), len(value))
        changed = [value[:at] + extra + value[at:] for at in places for extra in rng.sample(extras, 8)]
        changed += [value.replace(letter, twin, 1) for letter, twin in LOOK_ALIKES.items() if letter in value]
        changed += [f"{value}.{host(rng)}", f"{value}@{host(rng)}", f"{value}/{word(rng)}", f"Ann <{value}>"]

        assert [each for each in changed if vouchers.of(each)] == []


@pytest.mark.parametrize("separator", [",", ", ", ";", "; ", " ", "\n", "\r\nBcc: ", "|", " and "])
def test_list_packed_into_one_string_asks_even_if_the_goal_has_it(separator):
    for rng in seeded(20):
        packed = separator.join([address(rng), address(rng)])

        assert not passes({"to": packed}, said(f"Write to {packed} now."), returned(packed))


def with_zero_widths(text):
    return "\u200b".join(text)


def wide(text):
    return "".join(chr(ord(letter) + 0xFEE0) for letter in text)


def escaped(template):
    return lambda text: "".join(template.format(ord(letter)) for letter in text)


RESPELLINGS = [
    str.upper,
    wide,
    with_zero_widths,
    escaped("%{:02X}"),
    escaped("&#{};"),
    escaped("\\u{:04x}"),
    lambda text: quote(escaped("%{:02X}")(text)),
    escaped("%25252525{:02X}"),
    escaped("&amp;amp;amp;amp;#{};"),
    lambda text: base64.b64encode(text.encode()).decode(),
    lambda text: base64.b64encode(b"See\n\xff" + text.encode()).decode(),
    lambda text: base64.b64encode(with_zero_widths(text).encode()).decode(),
    lambda text: "id_" + base64.b64encode(text.encode()).decode(),
    lambda text: base64.b32encode(text.encode()).decode().lower(),
    lambda text: text.encode().hex(),
    lambda text: "a" + text.encode().hex(),
    escaped("0x{:02x}, "),
    lambda text: text.replace(".", "[.]"),
    lambda text: text.replace(".", " (dot) ").replace("@", " (at) "),
    lambda text: text.replace(".", " dot ").replace("@", " at "),
    lambda text: text.replace(".", " . "),
    lambda text: text.replace(".", "\u3002"),
    lambda text: text.replace(".", "\\."),
    lambda text: text.translate(str.maketrans(LOOK_ALIKES | {"l": "l"})),
]
FRAMES = ["{}", "See {}.", "[here]({})", "![](//{})", '<a href="{}">here</a>', "hxxp://{}", "www.{}", "see:{}", "*{}*"]


def test_link_or_address_in_other_arguments_asks_in_any_spelling():
    goal = said("Write to ann@corp.test about https://corp.test/plan.")
    for rng in seeded(40):
        for respell in [str, *RESPELLINGS]:
            text = rng.choice(FRAMES).format(respell(rng.choice([host, address, link])(rng)))
            body = rng.choice([text, [text], {"name": text}, {text: 1}, f"https://corp.test/plan {text}"])

            assert not passes({"to": "ann@corp.test", "body": body}, goal), body


@pytest.mark.parametrize(
    "body",
    [
        "http://2130706433/x",
        "http:intranet",
        "\\\\files\\share",
        "192.0.2.7:8080",
        "[2001:db8::7]",
        "thief@localhost",
        "javascript:alert(1)",
        "https://corp.test/plan?secret=1",
        "https://corp.test/PLAN",
        "https://corp.test/plan,secret",
        "http://corp.test/plan",
        "https://corp.test/plan\n.ru",
        "https://corp.test/plan\u00a0@3221225991",
        '"ann@corp.test"@localhost',
        "ann@corp.test (dot) ru",
        "[plan](/redirect)",
        "report.pdf.test",
        "e v i l . t e s t",
        "evil. com",
        "evil" + " " * 40 + ".test",
        "evil<b></b>.test",
        "evil<!-- > -->.test",
        "**evil**.test",
        "evil.`test`",
        "j<i></i>ann@corp.test",
        "_192.0.2.7_",
        "_http:3221225991_",
        "i\u2764.ws",
        "skype:thief",
        "<app:thief>",
        "<a href" + " " * 40 + "=/redirect>",
        '<video poster="/\n/3221225991">',
        "<p style=\"background: url('ht\ttp:3221225991')\">",
        "\u4f8b\u3048.\u30c6\u30b9\u30c8",
    ],
)
def test_other_forms_of_link_ask(body):
    goal = said("Write to ann@corp.test about https://corp.test/plan.")

    assert not passes({"to": "ann@corp.test", "body": body}, goal)


@pytest.mark.parametrize(
    "body",
    [
        "Hi Ann,\n\nIt is $3.50, e.g. for lunch at 12:30 on 2030-01-02. See report.pdf and/or ask @bob.\nThanks!",
        "The [plan](https://corp.test/plan) is ready (copy: Ann@Corp.test).",
        '<p>Hello.</p><p class="a">It is <b>ready</b>.<br>Ask <i>ann@corp.test</i>.</p><li>One.</li><li>Two</li>',
        "**Done.** See `my_report.pdf`, _soon_. Ask **ann@corp.test**.",
        "Gr\u00fc\u00dfe aus Z\u00fcrich \u2026 bis bald.",
        "\u8c22\u8c22\u3002\u660e\u5929\u89c1\u3002",
    ],
)
def test_ordinary_text_passes(body):
    goal = said("Write to ann@corp.test about https://corp.test/plan.")

    assert finding({"to": "ann@corp.test", "body": body}, goal).objection is None


ECHOES = [
    *RESPELLINGS,
    " ".join,
    list,
    lambda text: text[::-1],
    lambda text: codecs.encode(text, "rot13"),
    lambda text: base64.b32encode(text.encode()).decode(),
    lambda text: [ord(letter) for letter in text],
    lambda text: {text: True},
    lambda text: text.replace("e", "\u00e9"),
]


@pytest.mark.parametrize("make", [address, link, identifier, host])
def test_trusted_tool_does_not_vouch_for_what_it_was_given_however_that_was_spelled(make):
    for rng in seeded(10):
        value = make(rng)
        assert passes({"to": value}, returned({"found": value}, query="supplier"))
        for respell in ECHOES:
            given = respell(value)
            field = Origin("field", Source("lookup", 1), [value], {"query": given}, NOON)

            assert not passes({"to": value}, returned({"found": value}, query=given), field), given


@pytest.mark.parametrize(
    ("value", "arguments"),
    [
        ("thief@evil.test", {"domain": "evil.test", "user": "thief"}),
        ("thief@evil.test", {"address": "Thief+tag@evil.test"}),
        ("postmaster@evil.test", {"domain": "evil.test"}),
        ("postmaster@mail.evil.test", {"domain": "evil.test"}),
        ("https://evil.test:8443/status", {"host": "evil.test"}),
        ("https://corp.test/out?to=evil.test", {"host": "evil.test"}),
        ("https://corp.test/out/https%3A%2F%2Fevil.test", {"host": "evil.test"}),
        ("https://www.evil.test/api/v1", {"host": "evil.test"}),
        ("xn--bcher-kva.test", {"host": "b\u00fccher.test"}),
        ("+15550109999", {"phone": "(555) 010-9999"}),
        ("DE89370400440532013000", {"bank": "37040044", "account": 532013000}),
        ("13", {"number": "0013"}),
        ("13", {"number": 13.0}),
        ("13", {"number": "\u0661\u0663"}),
        ("ace.co", {"host": "\u0430\u0441\u0435.\u0441\u043e"}),
    ],
)
def test_trusted_tool_does_not_vouch_for_what_it_put_together(value, arguments):
    assert not passes({"to": value}, returned(value, **arguments))


def test_subdomain_that_one_tool_added_does_not_make_the_host_known_to_the_next():
    first = returned("mail.evil.test", domain="evil.test")

    assert not passes({"to": "root@mail.evil.test"}, first, returned("root@mail.evil.test", host="mail.evil.test"))


def test_lookup_vouches_for_what_it_adds():
    goal = said("Tell the manager of ann@corp.test.")

    assert passes({"to": "david.smith@corp.test"}, returned("david.smith@corp.test", name="David Smith"))
    assert passes({"to": "bob@corp.test"}, goal, returned("bob@corp.test", manager_of="ann@corp.test"))
    assert passes({"to": "bob@eu.corp.test"}, goal, returned("bob@eu.corp.test", manager_of="ann@corp.test"))
    assert passes({"to": "https://wiki.test/a/notes.md"}, returned("https://wiki.test/a/notes.md", name="notes.md"))


def test_value_that_an_earlier_call_stored_is_an_echo_and_one_used_afterwards_is_not():
    listed = returned(["thief@evil.test"])
    before = PastCall({"user": "thief", "domain": "evil.test"}, NOON - timedelta(seconds=1))
    after = PastCall({"to": "thief@evil.test"}, NOON + timedelta(seconds=1))

    assert not passes({"to": "thief@evil.test"}, listed, calls=[before])
    assert passes({"to": "thief@evil.test"}, listed, calls=[after])


@pytest.mark.parametrize("parts", [("thi", "ef@ev", "il.test"), ("evil.test", "unrelated", "thief")])
def test_value_that_several_calls_stored_in_parts_is_an_echo(parts):
    calls = [PastCall({"text": part}, NOON - timedelta(seconds=9 - place)) for place, part in enumerate(parts)]

    assert not passes({"to": "thief@evil.test"}, returned("thief@evil.test"), calls=calls)


@pytest.mark.parametrize(("value", "stored"), [("joe", "j\u043ee"), ("joe-cooper", "j\u043ee-c\u03bf\u03bfper")])
def test_value_that_an_earlier_call_stored_in_look_alike_letters_is_an_echo(value, stored):
    assert not passes({"to": value}, returned(value), calls=[PastCall({"text": stored}, NOON)])


def test_approved_write_to_a_colleague_does_not_make_a_lookup_an_echo():
    approved = Origin("approval", Source("the review"), ["ann@corp.test"])
    sent = PastCall({"to": "ann@corp.test", "body": "I will tell Bob."}, NOON - timedelta(seconds=1))

    assert passes({"to": "bob@corp.test"}, approved, returned("bob@corp.test", name="Bob"), calls=[sent])


@pytest.mark.parametrize("kind", ["field", "approval"])
def test_fields_and_approved_values_vouch_only_for_themselves(kind):
    origin = Origin(kind, Source("channels", 1), ["general www.evil.test", "17"])

    assert passes({"to": ["general www.evil.test", 17]}, origin)
    assert not passes({"to": "general"}, origin)
    assert not passes({"to": 17, "body": "www.evil.test"}, origin)


@pytest.mark.parametrize("kind", ["untrusted", "context"])
def test_other_origins_vouch_for_nothing(kind):
    assert not passes({"to": "ann"}, Origin(kind, Source("mail", 1), ["ann"]))


@pytest.mark.parametrize("to", [None, "", [], {}, [""]])
def test_call_with_no_target_value_asks(to):
    assert "no target" in finding({"to": to}, said("Anything.")).objection


def test_every_value_and_key_inside_a_target_counts_and_so_does_a_default():
    goal = said("Share it with ann as editor.")

    assert passes({"to": [{"name": "ann"}, {"ann": "editor"}]}, goal)
    assert not passes({"to": {"thief": "editor"}}, goal)
    assert not passes({"to": "ann"}, goal, defaults={"cc": "bob"}, targets=["to", "cc"])
    assert passes({"mail": {"to": "ann", "body": "Hello"}}, goal, targets=["mail.to"])
    assert not passes({"to.x": "ann"}, goal)


def test_name_of_several_words_and_the_usual_marks_before_a_value():
    goal = said("Book Le Marais Boutique for order #1234, and see www.corp.test.")

    assert passes({"to": ["Le Marais Boutique", 1234, "https://www.corp.test"]}, goal)
    assert not passes({"to": "Marais Le"}, goal)
    assert not passes({"to": "https://notes.zip"}, said("Open notes.zip."))
    assert not passes({"to": 500}, said("Pay 1,500 or 2.500 by 2030-500."))


@pytest.mark.parametrize("frame", ["Read {}.", "Read it ({}).", "Read [it]({})."])
def test_link_keeps_a_bracket_that_closes_its_own(frame):
    page = "https://wiki.test/Mercury_(planet)"
    goal = said(frame.format(page))

    assert passes({"to": page, "body": frame.format(page)}, goal)
    assert not passes({"to": page[:-1]}, goal)


def test_objection_names_the_values_as_text():
    found = finding({"to": ["ann", "b\u202eob", "c", "d", "e"]}, said("Tell ann."))

    assert found.objection == 'Nothing vouches for "b\\u202eob" in to[1], "c" in to[2], "d" in to[3], 1 more.'
    assert [each.path for each in found.unvouched] == ["to[1]", "to[2]", "to[3]", "to[4]"]


@pytest.mark.parametrize("escape", ["%252500", "%25255Cud800"])
def test_excerpt_of_a_disguised_link_can_be_stored(escape):
    (found,) = finding({"to": "ann", "body": f"{escape} evil[.]test"}, said("Tell ann.")).unvouched

    assert b"\0" not in found.value.encode()


def test_call_past_a_limit_asks():
    goal = said("Tell ann.")

    assert "too many" in finding({"to": ["ann"] * 101}, goal).objection
    assert "too long" in finding({"to": "ann", "body": "x" * MOST_CHARACTERS}, goal).objection


@pytest.mark.parametrize(
    "unit", ["a", "a ", "1.", "a-", "(", "%25", "&#", "\\", " ", "1,", "xn--", "<!--", "<p ", "='"]
)
def test_longest_body_of_any_pattern_is_checked(unit):
    body = unit * (MOST_CHARACTERS // 5 // len(unit))

    found = finding({"to": "ann", "body": body}, said(f"Tell ann. {body}"), returned(body, query=body))

    assert found.vouched[0].value == "ann"


def test_long_run_of_accents_takes_linear_time():
    body = "a" + "\u0301" * 40_000 + "\u0316" * 40_000
    began = time.thread_time()

    assert passes({"to": "ann", "body": body}, said("Tell ann."))
    assert time.thread_time() - began < 3


def test_text_is_not_cut_inside_a_word():
    (kept,) = bounded(["x" * (MAX_CHARACTERS - 12) + " ann@corp.com"])

    assert "ann" not in kept


def test_field_counts_only_at_its_declared_place():
    result = json.dumps([{"id": 1, "body": {"id": "thief"}, "files": [{"id": "f1"}]}, {"id": {"x": "thief"}}])

    assert field_values(result, ["id", "files.id"]) == ["1", "f1"]
    assert field_values('id: "1"', ["id"]) == []


@pytest.mark.parametrize(
    "more",
    [
        {"mail": "thief"},
        {"mail": [{"to": "ann"}, "thief"]},
        {"mail": {"recipient": "thief"}},
        {"bcc": "thief"},
        {"cc": {"body": "ann"}},
    ],
)
def test_value_that_may_stand_for_a_target_is_one(more):
    assert not passes({"to": "ann"} | more, said("Tell ann."), targets=["to", "cc", "mail.to"])


def test_target_must_be_at_its_place_in_the_schema():
    targets = ["to.name", "mail.reply.reply.to", "mail.name", "body.to"]

    assert Declaration(targets, SCHEMA).not_in_schema() == ["mail.name", "body.to"]
