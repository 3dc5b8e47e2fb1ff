"""A researcher that fans out over a folder of documents, and whose every quotation is checked by code.

RESEARCH_FOLDER=docs stead up examples/research_agent.py
stead run researcher "What happens to a write when its worker dies?"
"""

import os
from pathlib import Path

from pydantic import BaseModel, Field

from stead import Agent, Budget, Context, ToolError
from stead.builtins import Documents

FOLDER = Path(os.environ.get("RESEARCH_FOLDER", "docs")).resolve()


class Finding(BaseModel):
    claim: str
    source: str = Field(description="The document's path.")
    quotation: str = Field(min_length=10, description="The document's exact words.")


class Report(BaseModel):
    summary: str
    findings: list[Finding]


def quotations_are_real(ctx: Context, report: Report) -> None:
    for finding in report.findings:
        source = (FOLDER / finding.source).resolve()
        if not (source.is_relative_to(FOLDER) and source.is_file()):
            raise ToolError(f"There is no document {finding.source}.")
        words = " ".join(finding.quotation.split())
        if not words or words not in " ".join(source.read_text(errors="replace").split()):
            raise ToolError(
                f"{finding.source} does not say {finding.quotation!r}. Quote it exactly, or drop the claim."
            )


library = Documents(folder=FOLDER)

researcher = Agent(
    name="researcher",
    model="claude-sonnet-5-5",
    instructions=(
        "Search for the documents that bear on the question. Give each to a reader, all in one reply. Then write a"
        " report from the readers' findings, keeping their quotations word for word."
    ),
    tools=[library],
    agents=[
        Agent(
            name="reader",
            description="Reads one document and reports what it says about a question.",
            model="claude-haiku-5-5",
            instructions="Read the document that you are given, and report what it says about the question.",
            tools=[library],
            output=Report,
            verify=quotations_are_real,
            ask_user=False,
        )
    ],
    output=Report,
    verify=quotations_are_real,
    budget=Budget(steps=80, usd="2"),
)
