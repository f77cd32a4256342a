"""Every public function explains its parameters, and has an example that runs."""

import doctest
import inspect
import shutil
from pathlib import Path

import cv2
import pytest

import fabc_dask
from fabc_dask.settings.command import described
from tests.loopback import wait_until
from tests.phantom import draw_eye

FUNCTIONS = [name for name in fabc_dask.__all__ if name.islower()]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_parameter_is_real_and_explained(name):
    function = getattr(fabc_dask, name)
    parameters = inspect.signature(function).parameters
    assert not [each for each in parameters.values() if each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    assert set(parameters) <= set(described(function))
    assert ("workers" in parameters) == ("cluster" in parameters)


def test_segment_offers_all_that_the_archive_job_does():
    offered, taken = (
        set(inspect.signature(each).parameters) for each in (fabc_dask.segment, fabc_dask.segment_files)
    )
    assert taken - offered == {"inputs"}


@pytest.fixture(scope="module")
def folder(eyes, tmp_path_factory):
    """What the examples read. They share it, so that only the first has to segment the photographs."""
    folder = tmp_path_factory.mktemp("examples")
    shutil.copytree(eyes, folder / "eyes.zarr")
    for seed, file in enumerate(("a.png", "b.png")):
        photograph, mask, _ = draw_eye(seed)
        for name, pixels in [("photographs", photograph[..., ::-1]), ("labels", mask.astype("uint8") * 255)]:
            (folder / name).mkdir(exist_ok=True)
            cv2.imwrite(folder / name / file, pixels)
    (folder / "job.toml").write_text('[[step]]\ncommand = "segment"\ninputs = "photographs"\nout = "results"')
    return folder


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_example_runs(name, folder, client, monkeypatch):
    monkeypatch.chdir(folder)
    photograph, mask, _ = draw_eye()
    names = {"photograph": photograph, "mask": mask, "address": client.scheduler.address}
    text = inspect.getdoc(getattr(fabc_dask, name))
    example = doctest.DocTestParser().get_doctest(
        text, {"fabc_dask": fabc_dask, "Path": Path, **names}, name, None, 0
    )
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert (failed, attempted > 0) == (0, True)
    if name == "submit":
        wait_until(lambda: fabc_dask.status("results").state == "finished")
