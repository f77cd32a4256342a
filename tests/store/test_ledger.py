import pytest

from fabc_dask.errors import FabcError
from fabc_dask.store import ledger
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Ledger


def row(name, status="ok", **more):
    return {"name": name, "status": status, "columns": {}, **more}


def test_a_stale_job_cannot_add_a_record(tmp_path):
    stale, current = (Ledger(Folder.at(tmp_path), "results") for _ in range(2))
    current.put(row("a"))
    current.save()
    stale.put(row("a", "failed"))
    with pytest.raises(FabcError, match="another job"):
        stale.save()
    assert list(Ledger(Folder.at(tmp_path), "results")) == [row("a")]


def test_a_table_is_the_same_however_its_rows_are_grouped(tmp_path, monkeypatch):
    written = Ledger(Folder.at(tmp_path), "results")
    written.put(row("a", "failed", error="bad"))
    written.put(row("b", values={"width": 5, "density": 0.5, "note": "dark"}))
    written.put(row("c", columns={"width": "007"}, values={"width": 6}))
    whole = written.table("source", {"width": "Int32"})
    monkeypatch.setattr(ledger, "ROWS_AT_ONCE", 1)
    monkeypatch.setattr(ledger, "RECORDS_AT_ONCE", 2)
    written.save()
    assert Ledger(Folder.at(tmp_path), "results").table("source", {"width": "Int32"}).equals(whole)
    assert list(whole["manifest_width"]) == ["", "", "007"]


def test_what_a_task_reads_is_not_recorded(tmp_path):
    written = Ledger(Folder.at(tmp_path), "results")
    written.put(row("a", parts={"photograph": "https://user:secret@example.org/a"}))
    written.save()
    (record,) = tmp_path.rglob("*.jsonl")
    assert "secret" not in record.read_text()
