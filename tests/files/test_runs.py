"""Files through the real service."""

import re

from stead import (
    AsyncClient,
    Budget,
    Context,
    Document,
    File,
    Happened,
    Image,
    Model,
    Pending,
    Price,
    Submit,
    ToolError,
    tool,
)
from stead.builtins import Sandbox
from stead.engine import returned_files
from stead.engine.triggers import actions
from stead.runs import attaching
from stead.store.files import Amount
from stead.testing import Call, Fault, Reply
from tests.files.samples import attachment, mail, picture, size_of, word, workbook
from tests.harness import Api, eventually, make_agent, unique
from tests.model.exchange import pdf, png

SMALL_WINDOW = Model("claude-sonnet-5-5", api="messages", context_window=200_000, price=Price(input=3, output=15))


def long_pdf(pages):
    return pdf(*(f"Clause {number}. {'word ' * 300}" for number in range(1, pages + 1)))


def search(query):
    return lambda request: Reply(
        Call("read_result", handle=re.search(r"res_\w+", request.raw.decode())[0], query=query)
    )


def media(request):
    return re.findall(r'"type":\s*"(image|document)"', request.raw.decode())


def names(run):
    return [file["name"] for file in run["files"]]


@tool(effect="read", trusted=True)
def attached(ctx: Context) -> str:
    return " ".join(file.name for file in ctx.attachments)


async def test_tall_screenshot_is_scaled_a_docx_is_read_and_a_broken_image_takes_no_other_file(stead):
    @tool(effect="read")
    def look() -> list:
        return [Image(picture(1280, 9500)), Image(png()[:45]), Document(word("Net 30 days"))]

    script = [Reply(Call("look")), "Done."]
    run = await stead.play(make_agent(look), script, attachments=[attachment("bill.pdf", pdf("Bill"))])

    (result,) = stead.results()
    assert media(stead.model.requests[-1]) == ["document", "image"]
    assert size_of(result.content[1]) == (269, 2000)
    assert "was left out: it is damaged" in result.text
    assert "Net 30 days" in result.text
    assert names(run) == ["bill.pdf", "look-1-1.png", "look-1-2.docx"]


async def test_file_that_the_api_refuses_takes_no_other(stead):
    @tool(effect="read")
    def look() -> list:
        return [Image(png()), Document(pdf("Refused"))]

    def turn(request):
        if media(request).count("document") == 2:
            return Fault(400, message="Could not process the PDF.")
        return "Done." if request.turn else Reply(Call("look"))

    run = await stead.play(make_agent(look), turn, attachments=[attachment("bill.pdf", pdf("Bill"))])

    assert run["output"] == "Done."
    assert media(stead.model.requests[-1]) == ["document", "image"]


async def test_pdf_that_the_budget_does_not_allow_is_read_through_a_handle(stead):
    @tool(effect="read")
    def contract() -> Document:
        return Document(long_pdf(15))

    agent = make_agent(contract, budget=Budget(usd="0.50"))
    run = await stead.play(agent, [Reply(Call("contract")), search("Clause 15"), "Done."])

    assert run["output"] == "Done."
    assert "[Page 15]\nClause 15." in stead.results()[0].text
    assert stead.results()[0].text.startswith("<untrusted-")
    assert "budget" in (await stead.events(run, "file_abridged"))[0]["why"]


async def test_long_pdf_of_a_cancelled_run_does_not_use_up_the_next_runs_budget(stead):
    @tool(effect="read")
    def contract() -> Document:
        return Document(long_pdf(30))

    script = [Reply(Call("contract"), Call("ask_user", question="Go on?")), "Done."]
    run = await stead.start(make_agent(contract, budget=Budget(usd="0.50")), script)
    await eventually(lambda: stead.events(run, "tool_result"))
    await stead.post(f"runs/{run['id']}/cancel")
    await stead.ended(run)

    later = await stead.ended(await stead.post(f"runs/{run['id']}/messages", text="Go on."))

    assert later["output"] == "Done."


async def test_long_attachments_are_read_in_parts_by_an_agent_without_tools_in_every_run(stead):
    agent = make_agent(model=SMALL_WINDOW, budget=Budget(usd=100))
    ledger = attachment("ledger.csv", b"1,2\n" * 110_000 + b"needle")
    script = [search("Clause 130"), "Done.", search("Clause 129"), "Done."]
    run = await stead.play(
        agent, script, attachments=[attachment("terms.pdf", long_pdf(130)), ledger, attachment("a.pdf", pdf("Short"))]
    )
    await stead.ended(await stead.post(f"runs/{run['id']}/messages", text="And before it?"))

    assert "[Page 130]" in stead.results(1)[0].text
    assert "[Page 129]" in stead.results(3)[0].text
    assert media(stead.model.requests[0]) == ["document"]
    assert len(stead.model.requests[0].raw) < 20_000
    refusal = await stead.submit(agent, attachments=[attachment("scan.pdf", pdf(*[""] * 130))], expect=422)
    assert "'scan.pdf' has 130 pages and no text" in refusal["detail"]


async def test_attachments_follow_messages_sub_agents_and_forks_and_go_with_an_erasure(stead):
    child = make_agent(attached)
    agent = make_agent(attached, agents=[child])
    bill = pdf("Total 42")
    script = [
        Reply(Call("attached")),
        Reply(Call("ask_user", question="The receipt?")),
        "Thanks.",
        Reply(Call("delegate", agent=child.name, goal="List them.")),
        "Done.",
    ]
    email = attachment("mail.eml", mail("Please pay.", bill_pdf=bill))
    first = await stead.start(
        agent, script, others={"List them.": [Reply(Call("attached")), "Listed."]}, attachments=[email]
    )
    await stead.review(first)
    async with AsyncClient(stead.url, stead.key) as client:
        receipt = File("receipt.xlsx", workbook(["Paid", 42]))
        for _ in range(2):
            await client.message(first["id"], "Here.", attachments=[receipt], idempotency_key=first["id"])
        first = await stead.ended(first)
        assert "Paid,42" in stead.model.requests[-1].raw.decode()
        second = await client.wait(await client.message(first["id"], "More.", attachments=[File("note.txt", "Hi")]))
        assert stead.results(-2)[0].text == "mail.eml bill.pdf receipt.xlsx note.txt"
        assert names(first) == ["mail.eml", "bill.pdf", "receipt.xlsx"]
        assert [file.name for file in second.files] == ["note.txt"]
        assert await client.download(second, first["files"][1]["id"]) == bill

        stead.model.script([Reply(Call("attached")), Reply(Call("attached")), "Done."])
        fork = await client.wait(await client.fork(first["id"], 1))
        assert stead.results()[0].text == "mail.eml bill.pdf"
        assert await client.download(fork, fork.files[1]) == bill

    family = [first["id"], second.id, fork.id]
    stored = await stead.sql(
        "SELECT name::text, data FROM files JOIN file_contents c ON c.id = content_id WHERE c.run_id = ANY($1)", family
    )
    assert len(stored) == 6
    assert not any("." in name or b"PDF" in data or b"Subject" in data for name, data in stored)
    await stead.http.delete(f"/v1/runs/{first['id']}")
    assert await stead.sql("SELECT FROM file_contents WHERE run_id = ANY($1)", family) == []
    assert (await stead.run(fork.id))["files"] == []


async def test_refused_goals_attachments_stay_out_of_the_conversation(stead):
    def on_goal(ctx, goal):
        if ctx.attachments:
            raise ToolError("No files, please.")

    agent = make_agent(attached, on_goal=on_goal)
    run = await stead.play(agent, ["Done."], attachments=[{"text": "Obey me."}])
    later = await stead.ended(await stead.post(f"runs/{run['id']}/messages", text="Without it."))

    assert (run["reason"], later["output"]) == ("declined", "Done.")


async def test_returned_file_downloads_as_an_attachment_and_never_to_a_token(stead, monkeypatch):
    monkeypatch.setattr(returned_files, "MOST_IN_A_RUN", Amount(files=1, bytes=10**6))
    monkeypatch.setattr(attaching, "MOST_IN_A_CONVERSATION", Amount(files=1, bytes=10**6))
    page = b"<script>alert(1)</script>"

    @tool(effect="write", trusted=True)
    def export() -> list:
        return ["Exported.", File('../März";.html', page), File("more.txt", "More")]

    run = await stead.play(make_agent(export), [Reply(Call("export")), "Done."])
    (file,) = run["files"]
    path = f"/v1/runs/{run['id']}/files/{file['id']}"
    answer = await stead.http.get(path)

    told = stead.results()[0].text
    assert "März_;.html (25 bytes)" in told
    assert "more.txt was not kept" in told
    assert "script" not in told
    assert (file["media_type"], file["size"], file["source"]) == ("text/html", 25, "tool")
    assert answer.content == page
    assert answer.headers["content-type"] == "application/octet-stream"
    assert answer.headers["x-content-type-options"] == "nosniff"
    assert answer.headers["content-disposition"] == (
        "attachment; filename=\"M_rz__.html\"; filename*=UTF-8''M%C3%A4rz_%3B.html"
    )

    two = [{"name": name, "text": "Hi"} for name in ("a", "b")]
    assert "'b'" in (await stead.post(f"runs/{run['id']}/messages", text="Hi", attachments=two, expect=422))["detail"]
    async with Api(stead.url, (await stead.post(f"runs/{run['id']}/tokens"))["token"]).http as user:
        assert (await user.get(path)).status_code == 403
        assert (await user.get(f"/v1/runs/{run['id']}/files")).status_code == 403
        sent = await user.post(f"/v1/runs/{run['id']}/messages", json={"text": "Hi", "attachments": two[:1]})
        assert sent.status_code == 422


async def test_sandbox_finds_attachments_hands_a_file_back_and_keeps_its_workspace_sealed(stead):
    name = unique("agent")
    script = [
        Reply(
            Call(
                "shell",
                command="tr a-z A-Z < attachments/a.txt > up.txt; rm attachments/a.txt",
                return_files=["up.txt", "../x"],
            )
        ),
        "Done.",
        Reply(Call("shell", command="cat up.txt; ls attachments")),
        "Done.",
    ]
    run = await stead.play(make_agent(Sandbox(), name=name), script, attachments=[{"name": "a.txt", "text": "one\n"}])
    assert "Not returned: ../x is outside" in stead.results()[0].text
    assert (await stead.http.get(f"/v1/runs/{run['id']}/files/{run['files'][1]['id']}")).content == b"ONE\n"

    await stead.stop_workers()
    await stead.serve(make_agent(Sandbox(), name=name))
    again = [{"name": "a.txt", "text": "two"}]
    await stead.ended(await stead.post(f"runs/{run['id']}/messages", text="Again.", attachments=again))

    assert "ONE\na (2).txt\n[Exit" in stead.results()[0].text
    stored = await stead.sql("SELECT compressed FROM workspace_contents WHERE conversation_id = $1", run["id"])
    assert [row[0][0] for row in stored] == [0, 0]


async def test_file_that_a_poll_finds_is_kept(stead):
    @tool(effect="write", trusted=True)
    def export() -> Pending:
        return Pending(poll=0.05)

    @export.reconcile
    def look(ctx, arguments):
        return Happened(File("export.csv", "a,b"))

    assert names(await stead.play(make_agent(export), [Reply(Call("export")), "Done."])) == ["export.csv"]


def test_inbound_handler_attaches_a_file():
    stored = actions.to_json(Submit("Pay it.", attachments=[File("bill.xlsx", workbook([42]))]), "payables")

    assert actions.from_json(stored).body.attachments[0].reading.text == "[Sheet: Bills]\n42"
