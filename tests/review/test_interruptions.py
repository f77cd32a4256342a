"""A job that is killed at any step loses no decision, and a withdrawal still leaves no trace."""

import itertools
import shutil

from fabc_dask import FabcError, remove
from fabc_dask.runtime.review import open_rows
from fabc_dask.store.folder import Folder
from tests.runtime.batch.fakes import draw, killed_after, read_table, run, traces, without_children

STRIDE = 13


def test_a_rename_and_a_withdrawal_that_are_killed(tmp_path):
    archive, made = tmp_path / "archive", tmp_path / "made"
    for seed, name in enumerate(("secret.png", "kept.png")):
        draw(archive / name, seed)
    with without_children():
        run(archive, made, measurements=False)
        ledger, reviews = open_rows(Folder.at(made))
        for row in ledger:
            reviews.add(reviews.of(row), {"decision": "accepted", "reason": "", "note": f"of {row['name']}"})
        (archive / "kept.png").rename(archive / "renamed.png")
        for steps in itertools.count(0, STRIDE):
            out = shutil.copytree(made, tmp_path / str(steps))
            with killed_after(steps) as happened:
                run(archive, out)
            run(archive, out)
            with killed_after(steps) as also:
                remove(out, "secret.png")
            if also:
                try:
                    remove(out, "secret.png")
                except FabcError as error:
                    assert "has no row" in str(error)  # noqa: PT017
            assert read_table(out)["decision_note"].to_dict() == {"renamed.png": "of kept.png"}
            assert not traces(out, "secret")
            if not (happened or also):
                break
    assert steps > 3 * STRIDE
