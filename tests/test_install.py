"""What a plain install asks for on each platform."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize(
    ("python", "system", "machine", "kernel", "optional"),
    [
        ("3.11", "linux", "x86_64", "#1 SMP Debian 6.1.22-1", {"fastembed", "pyseccomp"}),
        ("3.14", "linux", "aarch64", "#22-Ubuntu SMP", {"fastembed", "pyseccomp"}),
        ("3.15", "linux", "x86_64", "#1 SMP", {"pyseccomp"}),
        ("3.12", "darwin", "arm64", "Darwin Kernel Version 23.6.0: Mon Jul 29", {"fastembed"}),
        ("3.12", "darwin", "arm64", "Darwin Kernel Version 22.6.0: Mon Jul 29", set()),
        ("3.12", "darwin", "x86_64", "Darwin Kernel Version 23.6.0: Mon Jul 29", set()),
    ],
)
def test_library_is_asked_for_only_where_it_works(python, system, machine, kernel, optional):
    there = {"python_version": python, "sys_platform": system, "platform_machine": machine, "platform_version": kernel}
    requirements = map(Requirement, PROJECT["dependencies"])

    assert {each.name for each in requirements if each.marker and each.marker.evaluate(there)} == optional
