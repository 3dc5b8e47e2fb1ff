"""The functions that cases name, such as `world.py:fresh`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from stead.evals.cases import Case
from stead.worker.loading import import_file, locate
from stead.yaml_file import Mistake


class Functions:
    """Imports the functions that cases name, up front, so that a wrong name stops the eval before it costs anything."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self._modules: dict[Path, ModuleType] = {}
        for case in cases:
            if case.recording is not None:
                continue
            for name in filter(None, [case.setup, case.state, *(run.expect.check for run in case.runs)]):
                self.find(case, name)

    def find(self, case: Case, name: str) -> Callable[..., Any]:
        file, _, attribute = name.rpartition(":")
        if not file.endswith(".py"):
            raise Mistake(f"{case.where}: name a function as FILE.py:FUNCTION, not as `{name}`.")
        path = (case.folder / file).resolve()
        if not path.is_file():
            raise Mistake(f"{case.where}: there is no file {file} beside the cases.")
        if path not in self._modules:
            try:
                self._modules[path] = import_file(path)
            except (Exception, SystemExit) as error:
                raise Mistake(locate(error, str(path))) from error
        function: Callable[..., Any] | None = getattr(self._modules[path], attribute, None)
        if not callable(function):
            raise Mistake(f"{case.where}: {file} has no function `{attribute}`.")
        return function
