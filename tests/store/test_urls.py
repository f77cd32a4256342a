import ntpath
import os
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import pytest

from fabc_dask.errors import FabcError
from fabc_dask.sources.listing import manifest, named
from fabc_dask.sources.listing.inputs import list_inputs
from fabc_dask.store import files, folder, models, urls


@pytest.mark.parametrize(
    "spellings",
    [
        ["s3://eyes/a", "s3a://eyes/a/", "simplecache::s3://eyes/a"],
        ["https://host/é b.jpg", "https://me:pw@HOST:443/x/../%C3%A9%20b.jpg?Expires=1&Signature=2"],
        ["https://host/wado?a=1&b=2", "https://host/wado?b=%32&access_token=x&a=1"],
        ["zip://a.jpg::/eyes.zip", "zip://a.jpg::file:///x/../eyes.zip"],
    ],
)
def test_spellings_of_one_url_have_one_identity(spellings):
    assert len({urls.identity(url) for url in spellings}) == 1


@pytest.mark.parametrize(
    "template",
    [
        "https://host/get?token={}",
        "https://host/a?st={}",
        "simplecache::https://host/a?{}",
        "s3://eyes/a?{}",
        "zip://{}@a::/z.zip",
    ],
)
def test_different_files_have_different_identities(template):
    assert urls.identity(template.format(1)) != urls.identity(template.format(2))


def test_no_message_shows_a_login_or_a_query():
    text = "403, url='https://me:p@ss@host/my eye.jpg?sig=a/b%3D', zip://a::http://host/b.zip?k=1: gone. Why?"
    assert (
        str(FabcError(text)) == "403, url='https://host/my eye.jpg', zip://a::http://host/b.zip: gone. Why?"
    )


@pytest.fixture
def windows(tmp_path, monkeypatch):
    """Spell paths as Windows does. A file in the working directory may have a whole such path as its name."""
    monkeypatch.chdir(tmp_path)
    system = SimpleNamespace(**vars(os) | {"path": ntpath, "sep": "\\"})
    for module in (urls, folder, manifest, named):
        monkeypatch.setattr(module, "os", system)


def test_windows_paths_are_taken_apart_at_either_slash(windows):
    assert urls.absolute("file:///C:/eyes/x/../a.jpg") == r"C:\eyes\a.jpg"
    assert urls.parts(r"C:\eyes/a.jpg") == ["C:", "eyes", "a.jpg"]
    assert list(urls.ancestry(r"\\nas\eyes\a")) == [r"\\nas\eyes\a", "\\\\nas\\eyes\\"]
    assert folder.Folder.at("D:/out") / "masks/a.png" == r"D:\out\masks\a.png"


def test_a_shipped_model_loads_from_a_windows_path(windows, monkeypatch):
    name = models.DEFAULT_MODEL
    for file in models.SHIPPED.iterdir():
        Path(rf"C:\site\shipped\{file.name}").symlink_to(file)
    expected, shipped = models.shipped_models(), PureWindowsPath(r"C:\site\shipped")
    monkeypatch.setattr(models, "shipped_models", lambda: expected)
    monkeypatch.setattr(models, "SHIPPED", shipped)
    assert models.load_model(name).describe()["method"] == name


def test_a_manifest_on_windows_finds_its_files(windows, monkeypatch):
    monkeypatch.setattr(files, "is_vacant", lambda folder: False)
    Path(r"C:\eyes\list.csv").write_text("image\n2021/a.jpg\n2021\\b.jpg\nD:\\c.jpg\n")
    paths = [r"C:\eyes\2021\a.jpg", r"C:\eyes\2021\b.jpg", r"D:\c.jpg"]
    for path in paths:
        Path(path).touch()
    found = list_inputs([PureWindowsPath("C:/eyes/list.csv")])
    assert [(row.url, row.identity, row.error) for row in found] == [(path, path, "") for path in paths]
