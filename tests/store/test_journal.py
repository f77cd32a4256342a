import pytest

from fabc_dask.errors import FabcError
from fabc_dask.store.folder import Folder
from fabc_dask.store.journal import Journal, decode, encode


def write(tmp_path, *records):
    journal = Journal(Folder.at(tmp_path), "things")
    for numbers in records:
        journal.append(encode({"n": number}) for number in numbers)
    return journal


def read(tmp_path):
    journal = write(tmp_path)
    return [decode(line)["n"] for line in journal.lines()], sorted(key[-7:] for key in journal.damaged)


def test_a_stale_job_cannot_add_a_record(tmp_path):
    stale = write(tmp_path)
    write(tmp_path, [1])
    with pytest.raises(FabcError, match="another job"):
        stale.append([encode({"n": 2})])
    assert read(tmp_path) == ([1], [])


def test_damage_is_named_and_costs_only_the_lines_that_it_touches(tmp_path):
    write(tmp_path, [1, 2], [3], [4], [5, 6])
    changed, deleted, emptied, cut = sorted(tmp_path.rglob("*.jsonl"))
    changed.write_text(changed.read_text().replace('"n":1', '"n":7'))
    deleted.unlink()
    emptied.write_text("")
    cut.write_text(cut.read_text()[:-3])
    assert read(tmp_path) == ([2, 5], [f"{number}.jsonl" for number in range(4)])


def test_rewriting_leaves_nothing_of_the_earlier_records(tmp_path):
    write(tmp_path, [1], [2]).rewrite([encode({"n": 3})])
    assert read(tmp_path) == ([3], [])
    assert len(list(tmp_path.rglob("*.jsonl"))) == 1
