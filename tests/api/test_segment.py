import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from PIL import Image
from skimage.data import retina

import fabc_dask
from tests.phantom import draw_eye

EYES = np.stack([draw_eye(seed)[0] for seed in range(5)])


@pytest.fixture(scope="module")
def model(eyes):
    """A model that works at the drawn eyes' own size."""
    return fabc_dask.train(eyes, method="nguyen", parameters={"fov_diameter": 112, "samples": 2000})


def test_a_stack_is_read_and_segmented_only_where_it_is_computed(model):
    read = []

    def photograph(number):
        read.append(number)
        return EYES[number]

    stack = da.stack(
        [da.from_delayed(dask.delayed(photograph)(i), EYES[0].shape, np.uint8) for i in range(5)]
    )
    found = fabc_dask.segment(stack, model=model, measurements=True)
    assert (read, found["mask"].dims, found["mask"].data.numblocks) == ([], ("image", "y", "x"), (5, 1, 1))
    one, alone = found.isel(image=3).compute(), fabc_dask.segment(EYES[3], model=model, measurements=True)
    assert read == [3]
    xr.testing.assert_equal(one[list(alone)], alone)
    assert (one["quality"].item(), one["quality_score"].item()) == (alone.quality, alone.quality_score)
    assert np.isnan(one["calibre_um"])


def test_one_call_shows_the_anatomy_in_a_style_alone_or_in_a_list():
    eye = np.asarray(Image.fromarray(retina()).resize((500, 500)))
    found = fabc_dask.segment(eye, style="drive", measurements=True)
    assert not found["mask"].equals(fabc_dask.segment(eye)["mask"])
    assert np.array_equal(found["artery_vein"] > 0, found["mask"])
    assert {1, 2} <= set(np.unique(found["artery_vein"]))
    assert found["disc"][round(found.disc_y), round(found.disc_x)]
    assert (found.eye_side, found.centring, found.disc_x < found.fovea_x) == ("left", "macula", True)
    both = fabc_dask.segment([eye, eye[..., 1]], style="drive", measurements=True)
    xr.testing.assert_equal(both[list(found)].isel(image=0), found)
    assert both["eye_side"][0] == "left"
    assert not both["artery_vein"][1].any()


def test_an_xarray_stack_keeps_its_coordinates_whatever_the_order_of_its_axes(model):
    stack = xr.DataArray(EYES, {"visit": list("abcde")}, ("visit", "y", "x", "channel"))
    expected = fabc_dask.segment(EYES[1], model=model)["mask"].values
    for form in (stack, stack.transpose("channel", "x", "visit", "y").chunk(x=50), stack.rename(y="row")):
        found = fabc_dask.segment(form, model=model)["mask"]
        assert found.chunks
        assert np.array_equal(found.sel(visit="b"), expected)
    grey = fabc_dask.segment(da.from_array(EYES[..., 1]), model=model)["mask"]
    assert np.array_equal(grey[1], fabc_dask.segment(EYES[1, ..., 1], model=model)["mask"])


def test_a_stores_photographs_are_a_stack_with_their_fields_of_view(model, eyes):
    dataset = fabc_dask.open_dataset(eyes)
    found = fabc_dask.segment(dataset["photograph"], fov=dataset["fov"], model=model).sel(image="eye7")
    one = dataset.sel(image="eye7")
    assert np.array_equal(
        found["mask"], fabc_dask.segment(one["photograph"], fov=one["fov"], model=model)["mask"]
    )


def test_a_list_of_files_keeps_its_order_and_sizes_and_names_a_bad_file(model, eyes, tmp_path):
    paths = [eyes.parent / "eye7.png", str(eyes.parent / "eye0.png")]
    found = fabc_dask.segment(paths, model=model, workers=1)
    assert found["image"].values.tolist() == list(map(str, paths))
    assert found["height"].values.tolist() == [150, 120]
    alone = fabc_dask.segment(paths[1], model=model)["mask"]
    assert np.array_equal(found["mask"][1], np.pad(alone, ((0, 30), (0, 42))))
    (tmp_path / "cut.png").touch()
    with pytest.raises(fabc_dask.ImageError, match=r"cut\.png"):
        fabc_dask.segment(tmp_path.glob("*.png"), model=model)


@pytest.mark.parametrize("mode", ["P", "CMYK"])
def test_a_pillow_image_counts_by_its_colours(model, mode):
    image = Image.fromarray(EYES[0]).convert(mode, palette=Image.Palette.ADAPTIVE)
    colours = np.asarray(image.convert("RGB"))
    mask = fabc_dask.segment(colours, model=model)["mask"]
    assert fabc_dask.segment(image, model=model)["mask"].equals(mask)
    indexed = Image.fromarray((~mask.values).astype(np.uint8))
    indexed.putpalette([255] * 3 + [0] * 3)
    assert fabc_dask.measure(indexed, photograph=image).summary.equals(
        fabc_dask.measure(mask, photograph=colours).summary
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [({"segments": True}, "`segments` needs `out`"), ({"out": "results"}, "`out` is for files")],
)
def test_an_archive_jobs_options_are_refused_for_an_array(options, message):
    with pytest.raises(TypeError, match=message):
        fabc_dask.segment(EYES[0], **options)
