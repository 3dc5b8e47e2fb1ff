"""What a message must show of a review, in full, before anyone may decide it in Slack. No I/O."""

import json
from collections.abc import Iterator
from typing import Any

from stead.core import quorum
from stead.core.clipping import clip_json
from stead.core.records import Review
from stead.core.redact import redact, redact_json
from stead.webhooks.formats import fits_in_slack

_MOST_CHARACTERS = 8000
_MOST_PARTS = 30


class _NotWhole(Exception):
    """Something would have to be cut or redacted."""


def details(review: Review) -> list[str] | None:
    """The arguments, previews and warnings, a text for each block. None if any would be cut or redacted."""
    texts: list[str] = []
    try:
        for text in _parts(review):
            texts.append(text)
            if len(texts) > _MOST_PARTS or sum(map(len, texts)) > _MOST_CHARACTERS or not fits_in_slack(text):
                return None
    except _NotWhole:
        return None
    return texts


def is_edited_in_deciding(review: Review) -> bool:
    return review.decision is not None and quorum.is_edit(review, review.decision.arguments)


def _parts(review: Review) -> Iterator[str]:
    if review.decision and is_edited_in_deciding(review):
        # The preview and the warnings were about the arguments before the edit.
        yield f"Arguments, as edited:\n{_exact_json(review.decision.arguments)}"
        return
    if review.kind == "plan":
        yield from _steps(review)
    else:
        if review.arguments is not None:
            yield f"Arguments:\n{_exact_json(review.arguments | review.defaults)}"
        if review.preview:
            yield f"Preview:\n{_exact(review.preview)}"
    if review.taint:
        only_there = ", ".join(review.untrusted_arguments)
        found = f" Found only there: {only_there}." if only_there else ""
        yield redact(_short(f"Warning: untrusted content came from {review.taint}.{found}"))
    for warning in review.warnings:
        yield redact(_short(f"Warning: {warning}"))


def _steps(review: Review) -> Iterator[str]:
    assert review.arguments is not None
    for number, (step, call) in enumerate(zip(review.steps, review.arguments["steps"], strict=True), start=1):
        heading = f"Step {number}: {_exact(call['tool'])}"
        if step.covered:
            heading += " (you approve this)"
        elif step.why:
            heading += " (may ask later)"
        yield f"{heading}\n{_exact_json(call['arguments'] | step.defaults)}"
        if step.preview:
            yield f"Preview of step {number}:\n{_exact(step.preview)}"


def _short(text: str) -> str:
    if len(text) > _MOST_CHARACTERS:
        raise _NotWhole
    return text


def _exact(text: str) -> str:
    if redact(_short(text)) != text:
        raise _NotWhole
    return text


def _exact_json(value: Any) -> str:
    """As JSON, so that no value can pass for another argument."""
    start, _ = clip_json(value, _MOST_CHARACTERS)
    if start != value or redact_json(value) != value:
        raise _NotWhole
    return _short(json.dumps(value, ensure_ascii=False, indent=2))
