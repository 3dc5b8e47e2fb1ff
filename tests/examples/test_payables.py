import runpy
from pathlib import Path

import pytest

from chaos.cluster import Cluster, start
from stead import Client
from stead.cli.scripted import scripted_model

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.slow
def test_invoices_are_paid_once_and_chased_though_the_worker_is_killed_at_each_wait(tmp_path, monkeypatch):
    monkeypatch.setenv("PAYABLES_DB", str(tmp_path / "payables.db"))
    monkeypatch.setenv("PAYABLES_SECRET", "whsec_b25seSBmb3IgdGhpcyB0ZXN0")
    example = runpy.run_path(str(EXAMPLES / "payables.py"))
    with (
        Cluster(tmp_path / "cluster") as cluster,
        scripted_model(EXAMPLES / "payables_cases.yaml") as (model, _),
        Client(cluster.api.url, cluster.key) as client,
    ):
        worker = cluster.worker("examples/payables.py", model["ANTHROPIC_BASE_URL"])
        start(worker)
        # So the approval, the reminder and the bank's answers all come while no worker is up.
        at_waits = {
            "review": worker.kill,
            "delivery": lambda: start(worker),
            "callback and queue": worker.kill,
            "bank's answer": lambda: start(worker),
        }

        runs = example["play"](client, lambda wait: at_waits.pop(wait)())

        confirmed, returned, reminder, chase = runs
        assert at_waits == {}
        assert [run.status for run in runs] == ["resolved"] * 4
        assert [[effect.outcome for effect in run.effects] for run in runs] == [["done"], ["failed"], [], ["done"]]
        assert "The account is closed." in returned.effects[0].detail
        assert reminder.ended_at > confirmed.ended_at
        assert '"paid":true' in first_result(client, reminder).replace(" ", "")
        assert "INV-1002" in first_result(client, chase)
        assert "INV-1001" not in first_result(client, chase)
        assert [delivery.status for delivery in client.deliveries()] == ["handled"] * 5
    payments = example["sql"]("SELECT invoice_id, amount, status FROM bank_payments ORDER BY 1")
    assert payments == [("INV-1001", "14800.00", "confirmed"), ("INV-1002", "310.00", "returned")]
    assert example["sql"]("SELECT vendor FROM outbox") == [("globex",)]


def test_tiers(tmp_path, monkeypatch):
    monkeypatch.setenv("PAYABLES_DB", str(tmp_path / "payables.db"))
    example = runpy.run_path(str(EXAMPLES / "payables.py"))

    def ruled(amount):
        example["sql"]("INSERT INTO invoices (id, amount) VALUES (?, ?)", amount, amount)
        return example["by_amount"](None, {"invoice_id": amount})

    assert ruled("499.99") == "never"
    asks = [ruled(amount) for amount in ("500.00", "10000.00", "10000.01")]
    assert [(ask.group, ask.count) for ask in asks] == [("finance", 1), ("finance", 1), ("finance", 2)]


def first_result(client, run):
    return next(event.result for event in client.events(run) if event.type == "tool_result")
