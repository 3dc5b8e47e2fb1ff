"""The next step, for a message about a name that does not exist."""

import difflib
from collections.abc import Iterable


def suggest(word: object, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(str(word), known, 1)
    if close:
        return f"Did you mean `{close[0]}`?"
    return f"Choose from {', '.join(known)}."
