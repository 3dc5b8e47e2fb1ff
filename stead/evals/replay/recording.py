"""Turns a run's audit into a case, and writes the case to a file."""

import base64
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from stead import yaml_file
from stead.core import blocks
from stead.core.budget import Budget
from stead.core.errors import SteadError
from stead.core.messages import Block
from stead.core.text import clean, dumps
from stead.evals.case_files import JSON, YAML, load
from stead.evals.cases import Case, RecordedCall, RecordedPrompt, Recording, ScriptedCall, ScriptedReply, Turn
from stead.evals.eval_model import HANDLE
from stead.files import kinds, showing
from stead.files.file import type_by_name
from stead.runs.requests import MAX_TEXT

Json = dict[str, Any]

_GOES_ON = "The run went on from an earlier one. The case starts at its own goal, without what came before."
_CUT_SHORT = ("cancelled", "terminated", "review_expired", "model_refused", "model_error", "internal_error")


def case_of(audit: Json, name: str | None = None) -> tuple[Case, list[str]]:
    """Build a case from an ended run's audit. Also return a warning for each thing that the case leaves out."""
    run = audit["run"]
    if run["parent_id"]:
        raise SteadError(f"{run['id']} is a sub-agent's run. Record its parent, {run['parent_id']}.")
    if not run["ended_at"]:
        raise SteadError(f"{run['id']} is still {run['status']}. Record it when it has ended.")
    recording = recording_of(audit)
    attachments = _attachments(audit)
    reviews = []
    for member in family(audit):
        reviews += [review for review in member["reviews"] if review["decision"] and not _is_a_servers(review)]
    case = {
        "name": name or run["id"],
        **{key: run[key] for key in ("agent", "goal", "input", "tenant", "user", "business_id")},
        "untrusted": audit["untrusted"] or (_began_tainted(audit) and not attachments),
        "attachments": attachments,
        "tools": audit["tools"],
        "reviews": [_ruling(review) for review in reviews],
        "recording": recording,
    }
    if run["reason"] == "budget_exhausted" and not any(review["kind"] == "budget" for review in audit["reviews"]):
        case["budget"] = {cap: run["budget"][cap] for cap in ("steps", "tool_calls")}
    return Case.model_validate(case), _gaps(audit, recording)


def case_of_conversation(audits: Sequence[Json], name: str | None = None) -> tuple[Case, list[str]]:
    """As `case_of`, from the audits of a conversation's runs, oldest first."""
    case, gaps = case_of(audits[0], name)
    for audit in audits[1:]:
        alone, its_gaps = case_of(audit)
        gaps += [gap for gap in its_gaps if gap != _GOES_ON]
        turn = Turn(text=alone.goal, attachments=alone.attachments, untrusted=audit["untrusted"])
        if audit["run"]["resumed_from"]:
            turn = Turn(resume=True)
            if case.budget or alone.budget:  # A cap that was narrowed for the first run must not stop this one early.
                turn.budget = Budget(**{cap: audit["run"]["budget"][cap] for cap in ("steps", "tool_calls")})
        turn.reviews = alone.reviews
        turn.recording = alone.recording
        case.turns.append(turn)
    return case, list(dict.fromkeys(gaps))


def _gaps(audit: Json, recording: Recording) -> list[str]:
    run = audit["run"]
    gaps = []
    if run["conversation_id"] != run["id"] or any(event["type"] == "forked" for event in audit["events"]):
        gaps.append(_GOES_ON)
    user_messages = [event for event in audit["events"] if event["type"] == "message" and event["role"] == "user"]
    if any("review_id" not in event for event in user_messages[0 if run.get("resumed_from") else 1 :]):
        gaps.append("Messages that were sent to the run while it worked are left out.")
    if any(event["type"] == "recalled" for member in family(audit) for event in member["events"]):
        gaps.append("What the run recalled from long-term memory is left out.")
    if recording.ending is None:
        gaps.append(f"The run was cut short ({run['reason']}), so a replay follows it only that far.")
    return gaps


def recording_of(audit: Json) -> Recording:
    run = audit["run"]
    events = audit["events"]
    screened = None
    replies = []
    if any(event["type"] == "model_reply" for event in events):
        replies = [_reply(reply["content"]) for reply in audit["replies"]]
    elif run["status"] == "resolved":
        screened = run["output"]
    prompt = None
    if audit["prompt"]:
        prompt = RecordedPrompt(**audit["prompt"])
    user_messages = [message for message in audit["messages"] if message["role"] == "user"]
    handles = HANDLE.findall(dumps(user_messages))
    return Recording(
        run=run["id"],
        agent=run["agent"],
        goal=run["goal"],
        version=audit["agent_version"],
        ending=None if run["reason"] in _CUT_SHORT else ending_of(run),
        taint=run["taint"],
        screened=screened,
        refusals=[event["why"] for event in events if event["type"] == "answer_refused"],
        handles=list(dict.fromkeys(handles)),
        replies=replies,
        calls=[_call(audit, call) for call in audit["calls"]],
        prompt=prompt,
        children=[recording_of(child) for child in audit["children"]],
    )


def ending_of(run: Json) -> str:
    return str(run["reason"] or run["status"])


def family(audit: Json) -> list[Json]:
    """This audit, and those of its sub-agents' runs at any depth."""
    return [audit, *(member for child in audit["children"] for member in family(child))]


def _reply(content: list[Block]) -> ScriptedReply:
    uses = [
        ScriptedCall(tool=block["name"], arguments=block["input"]) for block in content if block["type"] == "tool_use"
    ]
    return ScriptedReply(say=blocks.said(content), calls=uses)


def _call(audit: Json, call: Json) -> RecordedCall:
    review: Json = next((each for each in audit["reviews"] if each["id"] == call["review_id"]), {})
    effect: Json = next((each for each in audit["run"]["effects"] if each["id"] == call["effect_id"]), {})
    edited = None
    if review.get("kind") == "call" and review["decision"]:
        edited = review["decision"].get("arguments")
    error = call["error"]
    if error == "accepted" or (call["text"] is None and not call["media"]):
        error = "stopped"
    text = call["text"] or ""
    missing = None
    if call["media"] and text.startswith("[Stead] "):  # A file alone has no text but Stead's note about it.
        text = ""
    if effect.get("outcome") == "partial" and "\nNot done: " in text:
        text, _, missing = text.rpartition("\nNot done: ")
    return RecordedCall(
        **{key: call[key] for key in ("step", "tool", "arguments", "media")},
        error=error,
        edited=edited,
        asked=call["review_id"] is not None,
        wrote=call["effect_id"] is not None,
        text=text,
        missing=missing,
    )


def _is_a_servers(review: Json) -> bool:
    """Whether an MCP server asked for it, to sign in or with a question. A replay reaches no server."""
    return bool(review.get("link") or (review["kind"] == "question" and review["tool"]))


def _ruling(review: Json) -> Json:
    """Turn a decided review into a scripted ruling.

    Reviews that are open together may be met in any order, so each ruling names its call.
    """
    ruling = {"kind": review["kind"], "tool": review["tool"], "when": None}
    if review["kind"] in ("call", "outcome"):
        ruling["when"] = {"$exactly": review["arguments"]}
    for key in ("verdict", "arguments", "text", "stop"):
        if value := review["decision"][key]:
            ruling[key] = value
    # One ruling is played for a whole quorum, so it has the comments of all.
    if len(review.get("approvals", ())) > 1 and ruling["verdict"] == "approve":
        ruling["text"] = "\n\n".join(each["text"] for each in review["approvals"] if each["text"]) or None
    return ruling


def _began_tainted(audit: Json) -> bool:
    source = audit["run"]["taint"]
    order = [event["type"] for event in audit["events"] if event["type"] in ("tainted", "model_reply")]
    return bool(source) and ("tainted" not in order or order[0] == "tainted")


def _attachments(audit: Json) -> list[Json]:
    if audit.get("attachments"):
        return [_in_short(attachment) for attachment in audit["attachments"]]
    return _attachments_in_transcript(audit)


def _in_short(attachment: Json) -> Json:
    """An attachment as a person would write it in a case: a text as text, and no type that the reader finds itself."""
    name = attachment["name"]
    data = base64.b64decode(attachment["data"])
    if kinds.is_packed(data):
        return {"name": name, "data": attachment["data"]}
    media_type = attachment["media_type"]
    short = {"name": name}
    if media_type != (type_by_name(name) or kinds.TEXT):
        short["media_type"] = media_type
    text = data.decode(errors="replace")
    if clean(text).encode() == data and len(text) <= MAX_TEXT:
        return {**short, "text": text}
    return {**short, "data": attachment["data"]}


def _attachments_in_transcript(audit: Json) -> list[Json]:
    """A run from before files were stored has its attachments only in its first message, after the goal."""
    if not audit["messages"]:
        return []
    found = []
    announced = None
    for block in audit["messages"][0]["content"][1:]:
        if block["type"] in ("image", "document"):
            found.append({"name": announced or "attachment", "data": block["source"]["data"]})
        elif name := showing.name_of_text(block):
            found.append({"name": name[:200], "text": blocks.unfenced(block["text"])})
        else:
            announced = showing.name_of_next(block)
    return found


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    """Choose a string's YAML style. Blocks read well in a diff, but only double quotes keep every character."""
    style = None
    if not text.replace("\n", "").isprintable():
        style = '"'
    elif "\n" in text:
        style = "|"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def as_text(case: Case, *, lines: bool = False) -> str:
    data = case.model_dump(mode="json", exclude_defaults=True)
    for budget, written in zip(
        [case.budget, *(turn.budget for turn in case.turns)], [data, *data.get("turns", ())], strict=True
    ):
        if budget:
            written["budget"] = budget.model_dump(mode="json", exclude_unset=True)
    if lines:
        return json.dumps(data) + "\n"
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, explicit_start=True, width=120)


def append(case: Case, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix not in (*YAML, ".jsonl"):
        raise SteadError(f"{path}: cases go in a .yaml or a .jsonl file.")
    if path.is_file() and path.stat().st_size and case.name in (known.name for known in load([path])):
        raise SteadError(f"{path} already has a case called {case.name}. Give another --name.")
    try:
        before = path.read_bytes() if path.exists() else b""
        new = as_text(case, lines=suffix in JSON).encode()
        if before and not before.endswith(b"\n"):
            new = b"\n" + new
        if "\0" in before.decode():
            raise UnicodeError
        if suffix in YAML and len(before) + len(new) > yaml_file.MAX_BYTES:
            raise SteadError(f"{path} would be too large for YAML. Record to a .jsonl file.")
        with path.open("ab") as file:
            file.write(new)
    except UnicodeError as error:
        raise SteadError(f"{path} is not in UTF-8, so nothing can be added to it. Record to another file.") from error
    except OSError as error:
        raise SteadError(f"Cannot write {path}: {error.strerror}.") from error
