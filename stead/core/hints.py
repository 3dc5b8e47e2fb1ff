"""The next step, for a message about a name that does not exist."""

import difflib
from collections.abc import Iterable


def suggest(word: object, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(str(word), known, 1)
    return f"Did you mean `{close[0]}`?" if close else f"Choose from {', '.join(known)}."
