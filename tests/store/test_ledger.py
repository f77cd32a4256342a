from fabc_dask.store import table
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Ledger
from fabc_dask.store.table import Table


def row(number, status="ok", **more):
    return {"id": number, "slot": number, "name": f"n{number}", "status": status, "columns": {}, **more}


def test_the_latest_line_of_a_row_counts_and_a_dropped_one_is_forgotten(tmp_path):
    written = Ledger(Folder.at(tmp_path), "results")
    for each in (row(0, "pending"), row(1), row(0)):
        written.put(each)
    written.drop(row(1))
    written.save()
    later = Ledger(Folder.at(tmp_path), "results")
    assert list(later) == [row(0)]
    later.compact()
    assert "n1" not in "".join(record.read_text() for record in tmp_path.rglob("*.jsonl"))


def test_a_table_is_the_same_however_its_rows_are_grouped(tmp_path, monkeypatch):
    written = Ledger(Folder.at(tmp_path), "results")
    written.put(row(0, "failed", error="bad"))
    written.put(row(1, values={"width": 5}))
    written.put(row(2, columns={"width": "007"}, values={"width": 6}))
    whole = Table(written, "source", {"width": "Int32"}).load()
    monkeypatch.setattr(table, "ROWS_PER_PARSE", 1)
    monkeypatch.setattr(table, "ROWS_PER_CHUNK", 2)
    assert Table(written, "source", {"width": "Int32"}).load().equals(whole)
    assert list(whole["manifest_width"]) == ["", "", "007"]


def test_what_a_task_reads_is_not_recorded(tmp_path):
    written = Ledger(Folder.at(tmp_path), "results")
    written.put(row(0, parts={"photograph": "https://user:secret@example.org/a"}))
    written.save()
    (record,) = tmp_path.rglob("*.jsonl")
    assert "secret" not in record.read_text()
