import shutil

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from fabc_dask import FabcError, draw_overlays, export, ingest, open_dataset, remove, store_features
from fabc_dask.cli import main
from tests.phantom import draw_eye
from tests.runtime.batch.fakes import (
    assert_complete,
    draw,
    killed_after,
    read_table,
    run,
    traces,
    without_children,
)
from tests.runtime.batch.test_ingest import assert_holds, draw_set

LINES = "file,Patient ID,note\nQuux/left.png,QX-1,zebra\nQuux/bad.png,QX-1,zebra\nb.png,B,\nc.png,C,\n"
SECRETS = ("Quux", "QX-1", "zebra")


@pytest.fixture(autouse=True)
def quick():
    with without_children():
        yield


@pytest.fixture
def study(tmp_path):
    """The manifest, the results, and the masks of those who stay."""
    masks = {name: draw(tmp_path / "in" / name, seed) for seed, name in enumerate(("b.png", "c.png"))}
    (tmp_path / "in/Quux").mkdir()
    cv2.imwrite(tmp_path / "in/Quux/left.png", draw_eye()[0][..., ::-1])
    (tmp_path / "in/Quux/bad.png").touch()
    (tmp_path / "in/list.csv").write_text(LINES)
    run(tmp_path / "in/list.csv", tmp_path / "out", probabilities=True, segments=True)
    return tmp_path / "in/list.csv", tmp_path / "out", masks


def test_nothing_of_a_withdrawn_patient_is_left(study):
    manifest, out, masks = study
    draw_overlays(out, "Quux/left.png")
    export(out, "Quux/left.png", out / "for-napari")
    (out / "masks/notes.txt").write_text("mine")
    digest = read_table(out)["digest"]["Quux/left.png"]
    assert {"results.parquet", "results.zarr/note/c.0"} <= set(traces(out, "zebra"))
    said = CliRunner().invoke(main, ["remove", str(out), "--where", "patient_id=qx-1"])
    assert said.exit_code == 0
    assert "Quux/bad.png\n  Quux/left.png\nOut of reach" in said.output
    for _ in range(2):
        assert traces(out, *SECRETS, digest) == []
        assert_complete(out, masks)
        assert len(list(out.glob("results.zarr/mask/c*"))) == len(list(out.glob("fabc-job/segments/*"))) == 2
        assert run(manifest, out, load=False).withdrawn == 2
    assert (out / "masks/notes.txt").read_text() == "mine"


def test_later_runs_leave_out_the_same_pixels_and_cells_until_they_are_readmitted(study):
    manifest, out, masks = study
    folder = manifest.parent
    remove(out, where={"patient id": "QX-1"})
    cv2.imwrite(folder / "Quux.bmp", cv2.imread(folder / "Quux/left.png"))
    draw(folder / "Quux/right.png", 7)
    manifest.write_text(LINES + "Quux/right.png,QX-1,\n")
    for inputs in ([manifest, folder], folder):
        assert run(inputs, out, load=False).withdrawn == 4
        assert traces(out, *SECRETS) == []
        assert_complete(out, masks)
    assert len(run([manifest, folder], out, readmit=True)) == 6
    assert len(run([manifest, folder], out)) == 6


def test_copies_go_too_and_another_photograph_may_take_the_name(study):
    manifest, out, _ = study
    shutil.copy(manifest.parent / "b.png", manifest.parent / "copy.png")
    run([manifest.parent / "copy.png", manifest], out)
    assert remove(out, str(manifest.parent / "b.png")).removed == ["b.png", "copy.png"]
    assert traces(out, "copy.png") == []
    draw(manifest.parent / "b.png", 9)
    assert "b.png" in list(run(manifest, out)["source"])


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["nobody.png"],
        ["b.png", "nobody.png"],
        ["--where", "note=x"],
        ["--where", "note="],
        ["--where", "x=y"],
    ],
)
def test_without_a_match_nothing_is_removed(study, words):
    _, out, _ = study
    assert CliRunner().invoke(main, ["remove", str(out), *words]).exit_code == 2
    assert len(read_table(out)) == 4


@pytest.mark.parametrize("lost", [False, True])
def test_an_unreadable_record_of_removals_stops_the_job(study, lost):
    manifest, out, _ = study
    remove(out, "b.png")
    record = out / "fabc-job/removed.json"
    record.unlink() if lost else record.write_text(record.read_text().replace('"hashes":["', '"hashes":["0'))
    with pytest.raises(FabcError, match=r"removed\.json is missing or damaged"):
        run(manifest, out)


def test_an_interrupted_removal_is_finished_by_running_it_again(study, tmp_path):
    _, original, masks = study
    for changes in [*range(1, 40, 4), 60]:
        out = shutil.copytree(original, tmp_path / str(changes))
        with killed_after(changes) as killed:
            remove(out, where={"Patient ID": "QX-1"})
        assert killed
        remove(out, where={"Patient ID": "QX-1"})
        assert traces(out, *SECRETS) == []
        assert_complete(out, masks)


def test_the_last_photograph_can_be_removed(tmp_path):
    draw(tmp_path / "in/a.png")
    run(tmp_path / "in", tmp_path / "out")
    remove(tmp_path / "out", "a.png")
    assert_complete(tmp_path / "out", {})
    mask = draw(tmp_path / "in/b.png", 1)
    run(tmp_path / "in", tmp_path / "out")
    assert_complete(tmp_path / "out", {"b.png": mask})


def test_a_store_closes_up_with_its_labels_and_features(tmp_path):
    drawn, store = draw_set(tmp_path / "set", {"Quux": (120, 128), "b": (90, 100)}), tmp_path / "eyes.zarr"
    lines = [f"images/{name}.png,labels/{name}.png,masks/{name}.png,{name}-1" for name in drawn]
    (tmp_path / "set/list.csv").write_text("\n".join(["image,label,mask,patient", *lines]))
    names = ingest(tmp_path / "set/list.csv", store)["image"]
    store_features(store)
    features = open_dataset(store)["features"][1, :, :90, :100].values
    remove(store, where={"patient": "Quux-1"})
    assert list(ingest(tmp_path / "set/list.csv", store)["image"]) == [names[1]]
    assert_holds(open_dataset(store), {names[1]: drawn["b"]})
    assert open_dataset(store)["has_features"].all()
    np.testing.assert_array_equal(open_dataset(store)["features"][0], features)
    assert traces(store, "Quux") == []
    assert len(list(store.glob("*/c/1"))) + len(list(store.glob("*/c.1.*"))) == 0
