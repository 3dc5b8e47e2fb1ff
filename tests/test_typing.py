"""Users' code passes the type checkers as they come: strict, and without pydantic's plugin."""

import ast
import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from stead import Budget, Human, Price

ROOT = Path(__file__).parents[1]
# Both checkers report an ignore that is not needed, so the last lines prove that wrong types are still caught.
FORMS = """
from datetime import timedelta
from decimal import Decimal
from typing import assert_type

from stead import Agent, Budget, Human, Memory, Price, tool

minute = timedelta(minutes=1)
assert_type(Budget(usd="0.50").usd, Decimal | None)
assert_type(Budget(usd=0.5, seconds=minute).seconds, float)
assert_type(Budget(usd=None, seconds=60).steps, int)
assert_type(Price(input=3, output="15", cache_read=0.3, cache_write=Decimal(4)).input, Decimal)
assert_type(Human(usd="4.50", seconds=minute).seconds, float | None)
agent = Agent(name="a", model="m", instructions="i", review_timeout=minute, memory=Memory(lifetime=minute))
assert_type(agent.max_tokens, int)
tool(effect="read", timeout=minute)

Budget(usd=[1])  # type: ignore[arg-type]
Budget(dollars=1)  # type: ignore[call-arg]
Price(input=3)  # type: ignore[call-arg]
Agent(name="a", model="m", instructions="i", effort="most")  # type: ignore[arg-type]
tool(effect="reed")  # type: ignore[arg-type]
"""


@pytest.fixture
def project(tmp_path):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (tmp_path / "agents.py").write_text(example)
    (tmp_path / "forms.py").write_text(FORMS)
    return tmp_path


def check(project, *command):
    # On the path, Stead counts as an installed package, which is how a user has it.
    path = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    env = {**os.environ, "PYTHONPATH": path, "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}  # Or it looks for a newer version.
    return subprocess.run([sys.executable, "-m", *command], cwd=project, env=env, capture_output=True, text=True)


@pytest.mark.slow
def test_readme_example_passes_mypy(project):
    done = check(project, "mypy", "--strict", "--config-file=", "agents.py", "forms.py")

    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_readme_example_passes_pyright(project):
    settings = {"typeCheckingMode": "strict", "reportUnnecessaryTypeIgnoreComment": "error"}
    (project / "pyrightconfig.json").write_text(json.dumps(settings))
    done = check(project, "pyright", "--pythonpath", sys.executable)

    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("model", [Budget, Price, Human])
def test_constructor_that_type_checkers_see_has_every_field(model):
    nodes = ast.walk(ast.parse(inspect.getsource(model)))
    (stub,) = [node.args for node in nodes if isinstance(node, ast.FunctionDef) and node.name == "__init__"]
    required = {each.arg: default is None for each, default in zip(stub.kwonlyargs, stub.kw_defaults, strict=True)}

    assert required == {name: field.is_required() for name, field in model.model_fields.items()}
