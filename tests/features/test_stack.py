import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from fabc_dask import FEATURE_NAMES, image_features, open_dataset
from fabc_dask.features.scale_space import gaussian_jet
from fabc_dask.features.stack import HALO, feature_stack, frangi_constant
from fabc_dask.methods.registry import make_method
from fabc_dask.sources.decode.photograph import read_photograph
from tests.features import formulas
from tests.phantom import draw_eye


def compute(*args, **options):
    return image_features(*args, **options).compute(scheduler="synchronous")


@pytest.fixture(scope="module", params=["drawn", "DRIVE"])
def ours_and_plain(request):
    if request.param == "drawn":
        photograph, _, fov = draw_eye(3, (150, 170))
    else:
        path = request.getfixturevalue("data") / "DRIVE/training/images/21_training.tif"
        photograph, fov = read_photograph(str(path))[120:380, 60:330], np.ones((260, 270), bool)
    green = make_method("fabc", {}).prepare(photograph, fov, 540).planes[0]
    plain = formulas.all_features(green)
    return compute(photograph, fov), plain


def errors(ours_and_plain, name):
    ours, plain = ours_and_plain
    return abs(ours.sel(feature=name).values - plain[name]) / np.ptp(plain[name])


def test_there_are_41_named_features():
    assert len(set(FEATURE_NAMES)) == 41


@pytest.mark.parametrize(
    "name", [name for name in FEATURE_NAMES if not name.startswith(("direction", "staal", "frangi_v"))]
)
def test_continuous_features_follow_their_formulas(ours_and_plain, name):
    assert errors(ours_and_plain, name).max() < 0.01


def test_vesselness_follows_its_formula_except_where_it_jumps(ours_and_plain):
    plain = ours_and_plain[1]
    traces = np.array([plain[f"Lxx_{s:.1f}"] + plain[f"Lyy_{s:.1f}"] for s in formulas.SCALES])
    jumps = (abs(traces) < 0.002 * traces.max(axis=(1, 2), keepdims=True)).any(axis=0)
    error = errors(ours_and_plain, "frangi_vesselness")
    assert error[~jumps].max() < 0.01
    assert (error < 0.01).mean() > 0.999


def test_staals_ridges_follow_their_formula_but_for_ties(ours_and_plain):
    error = errors(ours_and_plain, "staal_ridge")[1:-1, 1:-1]
    assert ours_and_plain[1]["staal_ridge"].max() == 1
    assert (error == 0).mean() > 0.995


@pytest.mark.parametrize("name", [name for name in FEATURE_NAMES if name.startswith("direction")])
def test_directions_follow_their_formula_where_they_are_defined(ours_and_plain, name):
    plain = ours_and_plain[1]
    defined = (plain["curvature_max"] - plain["curvature_min"] > 1e-4) & (plain["direction_max_x"] > 0.01)
    assert defined.mean() > 0.7
    assert errors(ours_and_plain, name)[defined].max() < 0.01


def cuts(length):
    inner = st.sets(st.integers(1, length - 1), max_size=5)
    return inner.map(lambda at: tuple(np.diff([0, *sorted(at), length]).tolist()))


@pytest.fixture(scope="module")
def whole():
    photograph, _, fov = draw_eye(1, (200, 230))
    return photograph, fov, compute(photograph, fov, chunks=-1)


@given(rows=cuts(200), columns=cuts(230))
def test_any_chunking_equals_the_whole(whole, rows, columns):
    photograph, fov, expected = whole
    np.testing.assert_array_equal(compute(photograph, fov, chunks=(rows, columns)), expected)


def test_chunks_are_kept_when_they_are_wider_than_the_halo(whole):
    assert image_features(whole[0], chunks=(100, 115)).chunks == ((41,), (100, 100), (115, 115))


def test_an_image_smaller_than_the_halo_has_features():
    assert np.isfinite(compute(draw_eye(0, (33, 40))[0], chunks=8)).all()


def test_nothing_is_computed_until_it_is_asked_for(eyes):
    def refuse(*_, **__):
        raise AssertionError("computed early")

    with dask.config.set(scheduler=refuse):
        stack = image_features(open_dataset(eyes))
    assert stack.dims == ("image", "feature", "y", "x")
    first = stack.isel(image=0).sel(feature="gabor").compute()
    assert np.isfinite(first[:120, :128]).all()
    assert np.isnan(first[120:]).all()


@given(st.lists(st.sampled_from(FEATURE_NAMES), min_size=1, max_size=4, unique=True))
def test_a_subset_equals_those_planes_of_the_full_stack(names):
    green = ndimage.gaussian_filter(np.random.default_rng(0).random((40, 50), np.float32), 1)
    tile, c = np.pad(green, HALO, mode="symmetric"), frangi_constant(green)
    positions = [FEATURE_NAMES.index(name) for name in names]
    np.testing.assert_array_equal(feature_stack(tile, c, names), feature_stack(tile, c)[positions])


def test_a_flat_picture_has_finite_features():
    assert np.isfinite(compute(np.full((64, 64), 90, np.uint8), np.ones((64, 64), bool))).all()


def test_a_margin_that_is_too_narrow_is_refused():
    with pytest.raises(ValueError, match="margin"):
        gaussian_jet(np.zeros((30, 30), np.float32), 4, np.empty((6, 20, 20), np.float32))
