import shutil
from unittest import mock

import cv2
import pytest
from skimage.data import retina

from fabc_dask import review_results
from fabc_dask.review import publisher
from tests.review.study import AWKWARD, Page, Study


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """Three views of the demo's photograph, the first with a name burnt in, and a file that fails."""
    study = Study(tmp_path_factory.mktemp("review") / "study")
    study.archive.mkdir(parents=True)
    eye = cv2.resize(retina()[..., ::-1], (600, 600), interpolation=cv2.INTER_AREA)
    named = cv2.putText(eye.copy(), "DOE", (4, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255, 255, 255), 2)
    for name, pixels in {"a.png": named, "b.png": eye[:, ::-1], "c.png": eye[::-1]}.items():
        cv2.imwrite(study.archive / name, pixels)
    (study.archive / "d.png").write_text("no picture")
    lines = ["a.png,p1,clinic A,10", "b.png,p2,clinic B,9", f"c.png,p2,{AWKWARD},100", "d.png,p3,clinic A,"]
    (study.root / "eyes.csv").write_text(
        "\n".join(["image,patient,site,age", *(f"archive/{x}" for x in lines)])
    )
    study.segment(study.root / "eyes.csv", segments=True)
    return study, shutil.copytree(study.root, study.root.with_name("as-made"))


@pytest.fixture
def study(made):
    """Rows hold their files' paths, so each test has the study back in the same place."""
    study, as_made = made
    shutil.rmtree(study.root)
    shutil.copytree(as_made, study.root)
    with mock.patch("fabc_dask.runtime.review.PICTURES", 0):
        yield study


@pytest.fixture
def server(study, monkeypatch):
    """It writes the tables only when it is closed."""
    monkeypatch.setattr(publisher, "SHORTEST_PAUSE", 600)
    with review_results(study.out, wait=False) as running:
        yield running


@pytest.fixture
def page(server):
    return Page(server.url)
