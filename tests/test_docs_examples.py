"""Every example of the manual runs, loads or parses. A new page is covered without being listed."""

import ast
import asyncio
import builtins
import dis
import functools
import inspect
import json
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
import types
import typing
from collections.abc import Sequence
from contextlib import ExitStack, suppress

import pytest
import typer
import yaml

import stead as public
from stead.cli import app
from stead.evals import case_files
from stead.evals.servers import Servers
from stead.local.programs import fetch
from stead.sandbox import isolation
from stead.testing import Call, Reply
from stead.testing.rig import rigged
from stead.worker.loading import load_agents
from tests.harness import make_agent
from tests.outside import Outside
from tests.test_compose import REQUIRED
from tests.test_docs import PAGES, ROOT

SHELLS = ("", "sh", "bash", "shell", "console")
UNCHECKED = ("sql", "text", "ini", "js", "html")


@public.tool(effect="write")
def book_room(room: str) -> None:
    """Book a room."""


# What a page's examples take to be the reader's own, or to be known from the text around them.
STAND_INS = {
    "conversations.md": {"FAQ": {}},
    "development.md": {
        "Outside": Outside,
        "make_agent": make_agent,
        "Reply": Reply,
        "Call": Call,
        "workflow": types.SimpleNamespace(patched=lambda name: False),
    },
    "guarantees.md": {"book_room": book_room, "Booking": dict, "hotel": None},
    "memory.md": {"my_model": None},
    "sandbox.md": {**vars(isolation), "Sequence": Sequence, "AsyncContextManager": typing.AsyncContextManager},
}


def blocks(page, *languages):
    """Each fenced block in these languages, or in any, as (language, first line, text)."""
    text = page.read_text()
    return [
        (found[2], text.count("\n", 0, found.start()) + 2, textwrap.dedent(found[3]))
        for found in re.finditer(r"^( *)```(\S*)\n(.*?)^\1```$", text, re.DOTALL | re.MULTILINE)
        if not languages or found[2] in languages
    ]


def each_block(*languages):
    cases = [
        pytest.param(text, id=f"{page.name}:{line}") for page in PAGES for _, line, text in blocks(page, *languages)
    ]
    return pytest.mark.parametrize("text", cases)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_block_escapes_by_its_label(page):
    assert len(blocks(page)) * 2 == len(re.findall(r"^ *```", page.read_text(), re.MULTILINE))
    assert {language for language, _, _ in blocks(page)} <= {"python", "yaml", "json", *SHELLS, *UNCHECKED}


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
async def test_python_runs(page, stead, servers, request, tmp_path, monkeypatch):
    """A page's blocks run in order in one module, and then so do the tests that they define."""
    (tmp_path / "docs").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "example", module := types.ModuleType("example"))
    names = vars(module)
    names |= {name: value for name, value in STAND_INS.get(page.name, {}).items() if not name.startswith("__")}

    def play():
        with ExitStack() as held:
            rig = functools.cache(
                lambda: held.enter_context(rigged(Servers(servers.postgres.url, servers.temporal.address)))
            )
            held.callback(lambda: [each.close() for each in names.values() if isinstance(each, public.Client)])
            if any(re.search(r"Client\(\)", text) for _, _, text in blocks(page, "python")):
                serve_readmes_agent(rig(), monkeypatch)
            for _, line, text in blocks(page, "python"):
                execute(page, line, text, names)
            for test in defined_tests(names, awaited=False):
                test(
                    **{name: rig() if name == "stead" else fixture(name) for name in inspect.signature(test).parameters}
                )

    fixture = request.getfixturevalue
    await asyncio.to_thread(play)
    for test in defined_tests(names, awaited=True):  # Those are about Stead's own suite.
        await test(stead)


def defined_tests(names, *, awaited):
    tests = [value for name, value in names.items() if name.startswith("test_")]
    return [test for test in tests if inspect.iscoroutinefunction(test) == awaited]


def serve_readmes_agent(rig, monkeypatch):
    readme = {}
    exec(next(text for _, _, text in blocks(PAGES[0], "python") if "Agent(" in text), readme)
    rig.model.script([Reply(Call("refund", order_id="A-17", amount=20)), "Refunded."])
    rig.run(readme["support"], "Start the worker.")
    monkeypatch.setenv("STEAD_URL", rig.client.url)
    operator = {"tenant": "default", "name": "reader", "roles": ["submit", "review", "admin"]}
    monkeypatch.setenv("STEAD_API_KEY", rig.client.request("POST", "keys", body=operator)["key"])


def execute(page, line, text, names):
    if not re.search(r"^(from|import) ", text, re.MULTILINE):  # A fragment may leave Stead's own imports out.
        names |= {name: getattr(public, name) for name in public.__all__ if name not in names}
    if "Agent(..." in text:
        names["Agent"] = lambda *elided, **options: make_agent(**options)
    code = compile("\n" * (line - 1) + text, str(page), "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if inspect.iscoroutine(started := eval(code, names)):
        asyncio.run(started)
    if "Agent(..." in text:
        names["Agent"] = public.Agent
    # A function that nothing calls has not run, but what it names must exist.
    assert [name for name in globals_in(code) if name not in names and not hasattr(builtins, name)] == []


def globals_in(code):
    yield from (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    for inner in filter(inspect.iscode, code.co_consts):
        yield from globals_in(inner)


@each_block("yaml")
def test_yaml_loads(text, tmp_path, monkeypatch):
    """As a Compose override, as cases or as agents, whichever it looks like."""
    shutil.copytree(ROOT / "examples" / "shop_cases", tmp_path, dirs_exist_ok=True)
    (path := tmp_path / "example.yaml").write_text(text)
    first = next(yaml.safe_load_all(text))
    if "services" in first:
        shutil.copy(ROOT / "docker-compose.yml", tmp_path)
        shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
        compose = fetch("docker-compose", ["docker-compose>=2.24,<6"]) / "bin" / "docker-compose"
        command = [compose, "-f", "docker-compose.yml", "-f", path, "config", "--quiet"]
        subprocess.run(command, cwd=tmp_path, env={"HOME": str(tmp_path), **REQUIRED}, check=True)
    elif isinstance(first, list) or {"cases", "goal"} & set(first):
        assert case_files.load([path])
    else:
        for variable in re.findall(r"\$\{(\w+)\}", text):
            monkeypatch.setenv(variable, "a-stand-in-value")
        for folder in re.findall(r"folder: ([\w-]+)", text):
            (tmp_path / folder).mkdir()
        assert load_agents(str(path))


@each_block("json")
def test_json_parses(text):
    assert json.loads(text)


def parse(line):
    """Have the real command line parse each `stead ...` in a shell line, and carry none out. Returns how many."""
    lexer = shlex.shlex(re.sub(r"\[(--[^\]]*)\]", r"\1", line), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    commands = [[]]
    for word in lexer:
        if set(word) <= set(lexer.punctuation_chars):
            commands.append([])
        elif commands[-1] or not re.match(r"\w+=|\$$", word):
            commands[-1].append(word)
    ours = [words[1:] for words in commands if words and words[0].rpartition("/")[2] == "stead"]
    for arguments in ours:
        idle().main(arguments, "stead", standalone_mode=False)
    return len(ours)


@functools.cache
def idle():
    pending = [root := typer.main.get_command(app)]
    while pending:
        command = pending.pop()
        command.callback = None
        pending += getattr(command, "commands", {}).values()
    return root


@pytest.mark.parametrize("page", [*PAGES, ROOT / "stead/cli/starter/README.md.txt"], ids=lambda page: page.name)
def test_commands_parse(page):
    for _, _, text in blocks(page, *SHELLS):
        for line in text.replace("\\\n", " ").splitlines():
            if re.search(r"(^|[\s(]|bin/)stead ", line.partition(" #")[0]):
                assert parse(line), line
    # In a sentence a command may be cut short or hold placeholders, but what it names must exist.
    for line in re.findall(r"`(stead [^`\n]+)`", page.read_text()):
        try:
            with suppress(typer.BadParameter):
                parse(line)
        except Exception as error:
            assert type(error).__name__ == "NoArgsIsHelpError" or "requires an argument" in str(error), line


@pytest.mark.parametrize("line", ["stead rn a b", "stead run a", "A=1 stead up --relaod", "x && stead up --port many"])
def test_wrong_command_would_be_noticed(line):
    with pytest.raises(Exception, match=r"No such|Missing|valid int"):
        parse(line)


@pytest.mark.parametrize(
    "text", ["Agent(..., budgit=1)", "def hook(ctx):\n    return Decimal(1)", "import os\nBudget()"]
)
def test_wrong_example_would_be_noticed(text):
    with pytest.raises((TypeError, AssertionError, NameError)):
        execute(PAGES[0], 1, text, {})
