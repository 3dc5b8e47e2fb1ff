"""The `triggers` of an agent in YAML."""

import inspect
import re
from typing import Any

from stead.core.errors import DefinitionError
from stead.core.hints import suggest
from stead.triggers.declarations import Schedule
from stead.worker.yaml_variables import expand
from stead.yaml_file import Document, Place


def load(document: Document, entries: Any) -> list[Schedule]:
    if not isinstance(entries, list):
        raise document.mistake(["triggers"], "`triggers` is a list. Start each entry with a dash, as in `- schedule:`.")
    return [_schedule(document, ["triggers", index], entry) for index, entry in enumerate(entries)]


def _schedule(document: Document, place: Place, entry: Any) -> Schedule:
    if isinstance(entry, dict) and "inbound" in entry:
        raise document.mistake(place, "an inbound webhook has a handler, so it needs an agent written in Python.")
    settings = entry
    if isinstance(entry, dict) and list(entry) == ["schedule"]:
        place = [*place, "schedule"]
        settings = entry["schedule"]
    if not isinstance(settings, dict):
        raise document.mistake(place, "a schedule is a mapping with `cron` and `goal`.")
    known = list(inspect.signature(Schedule).parameters)
    for key in settings:
        if key not in known:
            raise document.mistake([*place, key], f"a schedule has no setting `{key}`. {suggest(key, known)}")
    for key in ("cron", "goal"):
        if key not in settings:
            raise document.mistake(place, f"the schedule needs `{key}`.")
    try:
        return Schedule(**expand(document, place, settings, []))
    except DefinitionError as error:
        setting = re.findall(r"`(\w+)`", str(error))[:1]
        raise document.mistake([*place, *setting], str(error)) from error
