import json

import pytest

from stead.core.errors import SteadError
from stead.evals.case_files import load

YAML = """\
defaults:
  agent: support
  expect: {steps: {max: 5}}
cases:
  - name: café
    goal: Refund 2026-01-02
    tags: " Live,"
    expect: {ending: declined}
  - {name: 2, goal: Two, agent: other, input: null}
"""
CASES = [
    {"defaults": {"agent": "support", "expect": {"steps": {"max": 5}}}},
    {"name": "café", "goal": "Refund 2026-01-02", "tags": ["live"], "expect": {"ending": ["declined"]}},
    {"name": 2, "goal": "Two", "agent": "other", "tags": None},
]
LINES = "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in CASES)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", YAML.encode()),
        ("a.YML", YAML.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.yaml", YAML.encode("utf-16")),
        ("a.yaml", YAML.encode("cp1252")),
        ("a.yaml", "---\n".join(["", *LINES.splitlines(keepends=True), ""]).encode()),
        ("a.jsonl", LINES.encode()),
        ("a.jsonl", ("# ours\n" + LINES.replace("\n", ",\r\n\r\n")).encode("utf-16")),
        ("a.jsonl", b"".join(line.encode("utf-8-sig") for line in LINES.splitlines(keepends=True))),
        ("a.json", json.dumps(CASES, indent=2).encode()),
    ],
)
def test_cases_load_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    found = [
        (case.name, case.agent, case.goal, case.tags, case.expect.ending, case.expect.steps.max)
        for case in load([tmp_path / name])
    ]
    assert found == [
        ("café", "support", "Refund 2026-01-02", ["live"], ["declined"], 5),
        ("2", "other", "Two", [], ["resolved"], 5),
    ]


GOOD = "- name: a\n  goal: b\n"
LINE = '{"name": "a", "goal": "b"}\n'


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("a.yaml", GOOD + "- name: c\n  gaol: d\n", "line 4: there is no key `gaol`. Did you mean `goal`?"),
        ("a.yaml", GOOD + "- name: c\n", "line 3: `goal` is missing."),
        ("a.yaml", GOOD + GOOD, "line 3: the name `a` is taken"),
        ("a.yaml", GOOD + "- just words\n", "line 3: a case is a mapping"),
        ("a.yaml", GOOD + "  expect:\n    ending: esclated\n", "line 4: expect.ending.0: `esclated` is not known"),
        ("a.yaml", GOOD + "  expect:\n    output: {$contain: x}\n", "line 4: expect.output: there is no operator"),
        ("a.yaml", GOOD + "  expect:\n    output: {$matches: (}\n", "line 4: expect.output: `$matches` takes"),
        ("a.yaml", GOOD + "  expect:\n    steps: 5\n", "line 4: expect.steps: it must be a mapping, as in {max: 10}"),
        ("a.yaml", GOOD + "  expect: {state: {a: 1}}\n", "line 1: `expect.state` needs `state`"),
        ("a.yaml", GOOD + "  answers:\n  - fine\n  - yes\n", "line 5: answers.1: it must be text, so put it in quotes"),
        ("a.yaml", GOOD + "  input: {order: 0017}\n", "line 3: put 0017 in quotes"),
        ("a.yaml", GOOD + "  input: {at: 12:30}\n", "line 3: put 12:30 in quotes"),
        ("a.yaml", GOOD + "  input: .nan\n", "line 3: input: "),
        ("a.yaml", "defaults:\n  usr: x\ncases:\n" + GOOD, "line 2: there is no key `usr`. Did you mean `user`?"),
        ("a.yaml", "agent: x\ncases:\n" + GOOD, "line 1: `agent` belongs under `defaults`"),
        ("a.yaml", GOOD + "  input:\n    order:\xa0A-17\n", "line 4: a colon is followed by a no-break space"),
        ("a.yaml", "# nothing\n", "holds no case"),
        ("a.jsonl", LINE + '\n{"name": "c", "goal": "d"\n' + LINE, "line 3: this is not JSON"),
        ("a.jsonl", LINE + '{"name": "c", "goal": "d", "goal": "e"}', "line 2: `goal` is given twice"),
        ("a.jsonl", LINE + '{"name": "c", "goal": "\\u0000"}', "line 2: goal: the value holds a NUL"),
        ("a.json", "[\n" + LINE, "line 3: the file ends before its closing `]`"),
        ("a.csv", "name,goal", "cases go in a .yaml or a .jsonl file"),
    ],
)
def test_bad_case_is_named_by_file_and_line(tmp_path, name, text, said):
    (tmp_path / name).write_text(text, encoding="utf-8")
    with pytest.raises(SteadError) as raised:
        load([tmp_path / name])
    assert str(raised.value).startswith(str(tmp_path / name))
    assert said in str(raised.value)
