"""Measurements and quality through the jobs, and what is made of their results."""

import re
import shlex
import shutil
from base64 import b64decode

import cv2
import numpy as np
import pandas as pd
import PIL.Image
import pytest
import xarray as xr
import zarr
from click.testing import CliRunner
from ome_zarr_models.v05 import Image, ImageLabel
from skimage import data as pictures

import fabc_dask
from fabc_dask import FabcError
from fabc_dask.cli import main
from fabc_dask.findings.columns import MEASURED, NUMBER
from fabc_dask.imaging.fov import find_fov
from fabc_dask.runtime import cluster
from tests.browser import browser_tab, find_chromium
from tests.phantom import draw_eye
from tests.sources.test_dicom import dicom
from tests.vessels.drawn import draw, line

NAMES = [column.name for column in MEASURED if column.dtype == NUMBER]
RETINA = cv2.resize(pictures.retina(), (1100, 1100), interpolation=cv2.INTER_AREA)
NAMED = cv2.putText(RETINA.copy(), "A. Patient", (5, 40), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 255, 255), 3)
INSIDE = find_fov(NAMED)
AWKWARD = "=<img src=x onerror=alert(1)> 'é' $(id) <!--<script>.png"
MANIFEST = (
    "image,patient,Pixel size (mm)\neye.png,007,{}\neye.dcm,008,\n" + f"{AWKWARD},</script>,?\ncut.png,010,\n"
)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A folder with the manifest of two eyes, a cat and a broken file, and with their results in `out`."""
    folder = tmp_path_factory.mktemp("findings")
    cv2.imwrite(folder / "eye.png", NAMED[..., ::-1])
    (folder / "eye.dcm").write_bytes(dicom(NAMED, "RGB", PixelSpacing=[0.012, 0.012]))
    cv2.imwrite(folder / AWKWARD, pictures.chelsea()[..., ::-1])
    (folder / "cut.png").write_bytes((folder / "eye.png").read_bytes()[:999])
    (folder / "list.csv").write_text(MANIFEST.format("0.01"))
    fabc_dask.segment(folder / "list.csv", folder / "out", segments=True)
    return folder


def rows(out):
    return pd.read_parquet(out / "results.parquet").set_index("source")


def test_each_photograph_gets_a_grade_and_only_the_gradable_are_measured(job):
    table = rows(job / "out")
    assert table["quality"].to_dict() == {
        AWKWARD: "ungradable",
        "cut.png": "",
        "eye.dcm": "good",
        "eye.png": "good",
    }
    assert table.loc[AWKWARD, "quality_reasons"] == "not a fundus photograph"
    stored = xr.open_zarr(job / "out/results.zarr")[NAMES].to_dataframe()
    for form in (table, stored, pd.read_csv(job / "out/results.csv")):
        assert form[NAMES].count(axis=1).tolist() == [
            0,
            0,
            len(NAMES),
            len(NAMES),
        ]
    alone = fabc_dask.segment(job / "eye.dcm", measurements=True).attrs
    assert table.loc["eye.dcm", NAMES].tolist() == [alone[name] for name in NAMES]


def test_microns_come_from_the_manifest_or_the_file_and_follow_a_correction(job, tmp_path, caplog):
    def microns(out):
        segments = pd.read_csv(out / "segments.csv").dropna(subset="calibre_px").groupby("source").first()
        return [
            (table["calibre_um"] / table["calibre_px"]).dropna().tolist() for table in (rows(out), segments)
        ]

    np.testing.assert_allclose(microns(job / "out"), [[12, 10]] * 2, rtol=1e-4)
    copy = shutil.copytree(job, tmp_path / "copy")
    (copy / "list.csv").write_text(MANIFEST.format("0.02"))
    fabc_dask.segment(copy / "list.csv", copy / "out", segments=True)
    np.testing.assert_allclose(microns(copy / "out"), [[12, 20]] * 2, rtol=1e-4)
    assert "the pixel size '?' in column 'Pixel size (mm)' is not a positive number" in caplog.text


def test_a_pixel_size_without_a_unit_is_refused_before_any_work(job, tmp_path):
    (tmp_path / "list.csv").write_text(f"image,pixel_size\n{job}/eye.png,7\n")
    with pytest.raises(FabcError, match=r"list\.csv: the column 'pixel_size' needs one unit"):
        fabc_dask.segment(tmp_path / "list.csv", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    table = fabc_dask.segment(tmp_path / "list.csv", tmp_path / "out", measurements=False)
    assert (table["status"][0], "quality" in table) == ("ok", False)


def test_the_segments_add_up_to_the_photographs_length(job):
    lengths = pd.read_csv(job / "out/segments.csv").groupby("source")["length_px"].sum()
    pd.testing.assert_series_equal(
        lengths, rows(job / "out")["vessel_length_px"].dropna(), check_names=False, check_index_type=False
    )


def test_own_masks_measure_as_in_segment_and_are_paired_by_name(job, tmp_path):
    for folder, name, source in [
        ("masks", "EYE_mask.png", "out/masks/eye.png.png"),
        ("photos", "eye.png", "eye.png"),
    ]:
        (tmp_path / folder).mkdir()
        shutil.copy(job / source, tmp_path / folder / name)
    shutil.copy(tmp_path / "masks/EYE_mask.png", tmp_path / "masks/stray.png")
    command = ["measure", tmp_path / "masks", "--photographs", tmp_path / "photos", "--out", tmp_path / "out"]
    result = CliRunner().invoke(main, list(map(str, command)))
    assert (result.exit_code, "stray.png: no photograph has its name" in result.stderr) == (1, True)
    shared = [name for name in NAMES if not name.endswith("_um")]
    assert rows(tmp_path / "out").loc["EYE_mask.png", shared].equals(rows(job / "out").loc["eye.png", shared])


def test_a_mask_beside_its_photograph_is_not_taken_for_it(job, tmp_path):
    shutil.copy(job / "eye.png", tmp_path / "eye.png")
    mask = shutil.copy(job / "out/masks/eye.png.png", tmp_path / "eye_label.png")
    table = fabc_dask.measure_files(mask, tmp_path / "out", photographs=tmp_path)
    assert table["calibre_px"][0] == rows(job / "out").loc["eye.png", "calibre_px"]


@pytest.mark.parametrize("setting", ["photographs", "fovs"])
def test_a_worker_that_cannot_see_a_companion_folder_is_named(job, tmp_path, client, monkeypatch, setting):
    masks, folder = str(job / "out/masks/eye.png.png"), str(tmp_path / "unseen")
    (tmp_path / "unseen").mkdir()
    shutil.copy(job / "eye.png", tmp_path / "unseen/eye.png.png")
    monkeypatch.setattr(cluster, "describe_mismatch", lambda _, paths: "is blind" * (folder in paths))
    with pytest.raises(FabcError, match="is blind"):
        fabc_dask.measure_files(masks, tmp_path / "out", **{setting: folder})
    step = f"command = 'measure'\ninputs = '{masks}'\nout = '{tmp_path}/sent'\n{setting} = '{folder}'"
    (tmp_path / "job.toml").write_text(f"[[step]]\n{step}")
    with pytest.raises(FabcError, match="is blind"):
        fabc_dask.submit(tmp_path / "job.toml")


def test_masks_alone_have_a_density_only_with_a_field_of_view(tmp_path):
    _, mask = draw(line(300), 8)
    for folder, name, plane in [
        ("a", "1_manual1.png", mask),
        ("a", "2.png", mask & False),
        ("b", "1_mask.png", mask | True),
    ]:
        (tmp_path / folder).mkdir(exist_ok=True)
        cv2.imwrite(tmp_path / folder / name, plane * np.uint8(255))
    alone = fabc_dask.measure_files(tmp_path / "a", tmp_path / "alone", segments=True)
    assert list(alone["status"]) == ["ok", "ok"]
    np.testing.assert_allclose(alone[["calibre_px", "vessel_density"]], [[8, np.nan], [np.nan] * 2], atol=0.2)
    assert len(pd.read_csv(tmp_path / "alone/segments.csv")) == 1
    inside = fabc_dask.measure_files(tmp_path / "a", tmp_path / "inside", fovs=tmp_path / "b")
    assert inside["vessel_density"][0] == pytest.approx(300 * 8 / mask.size, rel=0.02)


def test_an_overlay_tints_the_mask_and_needs_the_same_photograph(job, eyes, tmp_path):
    [path] = fabc_dask.draw_overlays(job / "out", "eye.png")
    changed = (cv2.imread(path) != RETINA[..., ::-1] * INSIDE[..., None]).any(axis=2)
    mask = cv2.imread(job / "out/masks/eye.png.png", 0) > 0
    assert changed[mask].all()
    assert 0 < changed[~mask].mean() < 0.005  # The disc's outline, and the fovea.
    for name, cause in [("other.png", "has no image 'other.png'"), ("cut.png", "has no mask: truncated")]:
        with pytest.raises(FabcError, match=cause):
            fabc_dask.draw_overlays(job / "out", ["eye.png", name])

    cv2.imwrite(tmp_path / "a.png", RETINA[::2, ::2])
    table = fabc_dask.segment([eyes, tmp_path / "a.png"], tmp_path / "out", model="bankhead")
    assert cv2.imread(*fabc_dask.draw_overlays(tmp_path / "out", table["source"].iloc[-1])).shape == (
        150,
        170,
        3,
    )
    cv2.imwrite(tmp_path / "a.png", RETINA[::2, ::-2])
    with pytest.raises(FabcError, match="has changed since it was segmented"):
        fabc_dask.draw_overlays(tmp_path / "out", "a.png")


def test_an_export_is_valid_ome_zarr_and_replaces_nothing_else(job, tmp_path):
    paths = fabc_dask.export(job / "out", ["eye.png", AWKWARD], tmp_path)
    for path in paths:
        assert Image.from_zarr(zarr.open_group(path, mode="r")).labels is not None
        assert ImageLabel.from_zarr(
            zarr.open_group(f"{path}/labels/vessels", mode="r")
        ).ome_attributes.image_label
    image = zarr.open_group(paths[0], mode="r")
    assert np.array_equal(np.moveaxis(image["0"][:], 0, -1), RETINA * INSIDE[..., None])
    assert np.array_equal(image["labels/vessels/0"][:] * 255, cv2.imread(job / "out/masks/eye.png.png", 0))
    types, row = (
        image["labels/artery_vein"],
        pd.read_parquet(job / "out/results.parquet").set_index("source").loc["eye.png"],
    )
    assert np.array_equal(types["0"][:], PIL.Image.open(job / "out" / row["artery_vein"]))
    halved = [np.mean(types[level][:] == 1) / np.mean(types[level][:] == 2) for level in "01"]
    assert halved[0] == pytest.approx(halved[1], rel=0.1)
    for name in "disc", "fovea":
        assert ImageLabel.from_zarr(image[f"labels/{name}"]).ome_attributes.image_label
        centre = np.argwhere(image[f"labels/{name}/0"][:]).mean(axis=0)
        assert centre == pytest.approx([row[f"{name}_y"], row[f"{name}_x"]], abs=2)
    [pyramid] = image.attrs["ome"]["multiscales"]
    assert [level["coordinateTransformations"][0]["scale"] for level in pyramid["datasets"]] == [
        [1, 10, 10],
        [1, 20, 20],
    ]
    assert fabc_dask.export(job / "out", "eye.png", tmp_path) == paths[:1]
    zarr.open_array(f"{paths[0]}/labels/vessels/0", mode="r+")[:9] = 1
    with pytest.raises(FabcError, match="holds something else"):
        fabc_dask.export(job / "out", "eye.png", tmp_path)


def test_an_export_has_no_microns_from_an_impossible_pixel_size(job, tmp_path):
    (tmp_path / "list.csv").write_text(f"image,pixel_size_um\n{job}/eye.png,1000\n")
    [source] = fabc_dask.segment(tmp_path / "list.csv", tmp_path / "out")["source"]
    [pyramid] = zarr.open_group(*fabc_dask.export(tmp_path / "out", source, tmp_path)).attrs["ome"][
        "multiscales"
    ]
    assert pyramid["datasets"][0]["coordinateTransformations"][0]["scale"] == [1, 1, 1]


def pictures_in(page):
    found = re.findall(r'src="data:image/jpeg;base64,([^"]+)', page.read_text())
    return [cv2.imdecode(np.frombuffer(b64decode(jpeg), np.uint8), cv2.IMREAD_COLOR) for jpeg in found]


def test_the_pages_pictures_leave_out_what_is_burnt_into_the_corners(job):
    drawn = pictures_in(job / "out/report.html")
    assert len(drawn) == 4
    for picture in drawn:
        assert picture[: len(picture) // 16, : len(picture) // 6].max() < 10 < picture.mean()


def test_a_blink_with_a_name_reaches_no_page_overlay_or_export(tmp_path, caplog):
    blink = np.random.default_rng(0).integers(6, 11, (300, 320, 3), np.uint8)
    cv2.imwrite(tmp_path / "a.png", cv2.putText(blink, "A. Patient", (5, 20), 0, 0.6, (255, 255, 255), 2))
    assert fabc_dask.segment(tmp_path / "a.png", tmp_path / "out")["status"].tolist() == ["ok"]
    assert "data:image" not in (tmp_path / "out/report.html").read_text()
    assert not cv2.imread(*fabc_dask.draw_overlays(tmp_path / "out", "a.png")).any()
    image = zarr.open_group(*fabc_dask.export(tmp_path / "out", "a.png", tmp_path / "napari"), mode="r")
    assert not image["0"][:].any() | image["labels/vessels/0"][:].any()
    assert "a.png: no retina was found" in caplog.text


def test_the_comparison_page_leaves_out_a_name_that_a_given_mask_takes_in(tmp_path, client):
    for seed in range(2):
        photograph, vessels, fov = draw_eye(seed, (200, 300))
        named = cv2.putText(photograph, "A. Patient", (2, 14), 0, 0.4, (255, 255, 255))
        fov[:30, :150] = True
        for folder, pixels in [
            ("images", named[..., ::-1]),
            ("labels", vessels * 255.0),
            ("fov", fov * 255.0),
        ]:
            (tmp_path / folder).mkdir(exist_ok=True)
            cv2.imwrite(tmp_path / folder / f"{seed}.png", pixels.astype(np.uint8))
    fabc_dask.ingest(
        tmp_path / "images", tmp_path / "s.zarr", labels=[tmp_path / "labels"], masks=tmp_path / "fov"
    )
    assert fabc_dask.open_dataset(tmp_path / "s.zarr")["photograph"][:, :16, :70].max() > 200
    fabc_dask.compare(tmp_path / "s.zarr", out=tmp_path / "out", models=["bankhead"])
    drawn = pictures_in(tmp_path / "out/report.html")
    assert drawn
    assert all(picture[:16, :70].max() < 10 < picture.mean() for picture in drawn)


@pytest.mark.skipif(not find_chromium(), reason="Chromium is not installed")
def test_the_page_works_offline_and_keeps_names_as_text(job):
    with browser_tab() as tab:
        tab.goto((job / "out/report.html").as_uri())

        def sources():
            return tab.locator("#images td:first-child").all_text_contents()

        assert tab.locator(".count").all_text_contents() == ["2good", "0poor", "1ungradable", "1failed"]
        assert sources() == ["cut.png", AWKWARD, "eye.dcm", "eye.png"]
        assert tab.locator(".card b").first.text_content() == AWKWARD
        assert tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
        assert tab.locator(".card").first.text_content().count("no retina was found") == 1
        assert tab.locator(".vessels").first.is_visible()
        tab.uncheck("#vessels")
        assert not tab.locator(".vessels").first.is_visible()

        tab.locator("button.picture").first.press("Enter")
        widths = tab.evaluate(
            "Promise.all(['.card img', '#large img'].map(async each => {"
            "const image = document.querySelector(each); await image.decode(); return image.naturalWidth}))"
        )
        assert widths[1] > 1000 > 2 * widths[0]
        tab.keyboard.press("Escape")
        assert tab.evaluate("document.activeElement.className") == "picture"

        heading = tab.get_by_role("button", name="Calibre (µm)")
        heading.click()
        assert sources()[:2] == ["eye.png", "eye.dcm"]
        heading.click()
        assert sources()[:2] == ["eye.dcm", "eye.png"]
        tab.fill("#search", "EYE 007")
        assert sources() == ["eye.png"]
        tab.fill("#search", "")
        tab.click(".count.ungradable")
        tab.click("#images td")
        assert shlex.split(tab.text_content("#command")) == ["fabc", "overlay", ".", "--", AWKWARD]


def test_the_second_table_and_the_centrelines_agree_with_the_first(job):
    table = rows(job / "out").dropna(subset="vessel_density")
    for details in pd.read_parquet(job / "out/details.parquet"), pd.read_csv(job / "out/details.csv"):
        by_type = details.query("region == 'field'").pivot(
            index="source", columns="vessels", values="density"
        )
        expected = table.loc[by_type.index, ["vessel_density", "artery_density", "vein_density"]]
        np.testing.assert_allclose(by_type[["all", "artery", "vein"]], expected, rtol=1e-5)
        assert set(details["source"]) == set(table.index)
    segments = pd.read_parquet(job / "out/segments.parquet")
    assert len(segments) == len(pd.read_csv(job / "out/segments.csv")) > 50
    for end, place in ("start", 0), ("end", -1):
        for axis in "xy":
            points = [line[place] for line in segments[f"centreline_{axis}"]]
            np.testing.assert_allclose(points, segments[f"{end}_{axis}"], atol=0.01)
