import json
import runpy
from pathlib import Path

from stead.testing import Call, Reply

EXAMPLE = Path(__file__).parents[2] / "examples" / "research_agent.py"
DOCUMENTS = {"bees.md": "Bees dance to show\nwhere flowers are.", "ants.md": "Ants lay trails of scent."}


def report(*quoted):
    findings = [{"claim": "They signal.", "source": source, "quotation": words} for source, words in quoted]
    return json.dumps({"summary": "Insects signal.", "findings": findings})


async def test_report_is_gathered_by_readers_and_an_invented_quotation_is_sent_back(stead, tmp_path, monkeypatch):
    for name, text in DOCUMENTS.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("RESEARCH_FOLDER", str(tmp_path))
    researcher = runpy.run_path(str(EXAMPLE))["researcher"]
    true = [("bees.md", "dance to show where flowers"), ("ants.md", "trails of scent")]
    fan_out = Reply(*(Call("delegate", agent="reader", goal=f"Read {name}") for name in DOCUMENTS))
    stead.model.script([fan_out, report(true[0], ("ants.md", "Ants sing at dawn.")), report(*true)])
    for name, words in true:
        stead.model.script([Reply(Call("read_document", path=name)), report((name, words))], match=f"Read {name}")
    await stead.serve(researcher)

    run = await stead.ended(await stead.submit(researcher, "How do insects signal?"))

    assert [(finding["source"], finding["quotation"]) for finding in run["output"]["findings"]] == true
    assert "does not say 'Ants sing at dawn.'" in stead.model.requests[-1].text
    assert [(await stead.run(child))["status"] for child in run["children"]] == ["resolved"] * 2
