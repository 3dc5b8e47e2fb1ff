"""What users wrote for a release, or had it write, works with the current code."""

import json
import shutil

import pytest

from tests.upgrade.deployment import run_command
from tests.upgrade.releases import CURRENT

EVAL_STARTER = ["eval", "cases.yaml", "--agents", "agents.py", "--scripted"]


@pytest.fixture
def starter(release, tmp_path):
    run_command([release.stead, "init"], tmp_path)
    return tmp_path


def test_starter_passes_its_tests(starter):
    said = run_command([CURRENT.python, "-m", "pytest", "-q", "-p", "no:asyncio"], starter)

    assert " passed" in said


def test_starter_passes_its_eval_against_the_releases_baseline(release, starter):
    run_command([release.stead, *EVAL_STARTER, "--json", "baseline.json"], starter)

    said = run_command([CURRENT.stead, *EVAL_STARTER, "--baseline", "baseline.json", "--json", "now.json"], starter)

    assert "broken-kettle" in said
    assert json.loads((starter / "now.json").read_text())["summary"]["success_rate"] == 1


def test_case_files_pass(release, tmp_path):
    shutil.copytree(release.source / "examples", tmp_path, dirs_exist_ok=True)

    run_command(
        [CURRENT.stead, "eval", "shop_cases", "--agents", "shop.py", "--scripted", "--json", "r.json"], tmp_path
    )

    assert json.loads((tmp_path / "r.json").read_text())["summary"]["success_rate"] == 1
