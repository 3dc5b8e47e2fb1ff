"""Figures, as Markdown."""

import statistics
from collections.abc import Iterable, Sequence


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (head, *rows)]
    print("\n".join([lines[0], "|" + "---|" * len(head), *lines[1:], ""]), flush=True)


def spread(values: Sequence[float], digits: int = 1) -> str:
    """The median, then the least and the most."""
    middle = f"{statistics.median(values):.{digits}f}"
    return middle if len(values) < 2 else f"{middle} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def p95(values: Sequence[float]) -> float:
    return sorted(values)[-(-len(values) * 95 // 100) - 1]
