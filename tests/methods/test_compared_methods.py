import dask
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, signal

from fabc_dask import FabcError, load_model
from fabc_dask.methods.classic.inverted import inverted_green
from fabc_dask.methods.classic.soares import wavelet_modulus
from fabc_dask.methods.model import Model
from fabc_dask.methods.registry import make_method
from fabc_dask.methods.tiles import score_by_tile
from fabc_dask.runtime.tiles import lazy_stack
from fabc_dask.scoring.overlap import Confusion
from tests.features.test_lines import plain_response
from tests.phantom import draw_eye

FOUR = ["soares", "sofka", "bankhead", "nguyen"]


def native(name, **parameters):
    return make_method(name, {"fov_diameter": "native", **parameters})


@pytest.mark.parametrize(("scale", "tolerance"), [(1, 0.001), (2, 0.002), (5, 0.002), (6, 0.02), (14, 0.02)])
def test_the_wavelet_modulus_equals_its_formula(scale, tolerance):
    photograph, _, fov = draw_eye(shape=(151, 160))
    plane, reach = inverted_green(photograph, fov), 8 * scale
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1] / scale
    moduli = []
    for angle in np.radians(np.arange(0, 180, 10)):
        u, v = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        wavelet = np.exp(3j * v - (u**2 / 4 + v**2) / 2) / scale
        moduli.append(abs(signal.fftconvolve(np.pad(plane, reach, "symmetric"), wavelet, "valid")))
    expected = np.max(moduli, axis=0)
    assert np.abs(wavelet_modulus(plane, scale) - expected)[fov].mean() < tolerance * np.ptp(expected)


@pytest.mark.parametrize(
    ("parameters", "window", "lengths"),
    [({"window": 10, "step": 4}, 11, [1, 5, 9]), ({"window": 15, "step": "2 lines"}, 15, [1, 15])],
)
def test_nguyens_mask_thresholds_the_mean_of_standardised_responses(parameters, window, lengths):
    photograph, _, fov = draw_eye()
    plane = inverted_green(photograph, fov)
    padded = np.pad(plane, window // 2, "symmetric")
    planes = [plane, *(plain_response(padded, window, length) for length in lengths)]
    expected = np.mean([(each - each[fov].mean()) / each[fov].std() for each in planes], axis=0)
    mask = Model(native("nguyen", threshold=0.7, **parameters)).segment(photograph, fov).mask
    assert np.count_nonzero(mask != (expected > 0.7) & fov) <= 2


def test_bankhead_marks_its_share_then_removes_objects_and_fills_holes():
    photograph, _, fov = draw_eye()

    def mask(**parameters):
        return Model(native("bankhead", share=0.3, levels=[1, 2], **parameters)).segment(photograph, fov).mask

    def large(pixels, structure, smallest):
        numbers, _ = ndimage.label(pixels, structure)
        return pixels & (np.bincount(numbers.ravel()) >= smallest)[numbers]

    raw = mask(min_object=0)
    assert raw.sum() / ndimage.binary_erosion(fov, np.ones((3, 3))).sum() == pytest.approx(0.3, abs=1e-3)
    cleaned = large(raw, np.ones((3, 3)), 9)
    filled = ~large(~cleaned, None, 5)
    assert (raw != cleaned).any()
    assert (cleaned != filled).any()
    np.testing.assert_array_equal(mask(min_object=9), cleaned)
    np.testing.assert_array_equal(mask(min_object=9, min_hole=5), filled)


@pytest.mark.parametrize("name", FOUR)
def test_a_shipped_model_follows_the_field_of_views_diameter(name):
    photograph, vessels, fov = draw_eye(shape=(560, 580))
    model = load_model(name)
    mask = model.segment(photograph, fov).mask
    larger = model.segment(*(each.repeat(2, 0).repeat(2, 1) for each in (photograph, fov))).mask
    assert Confusion.between(mask, vessels, fov).figures()["dice"] > 0.6
    assert Confusion.between(larger[::2, ::2], mask, fov).figures()["dice"] > 0.85
    assert all("training" in image.name for image in model.training_images)


@pytest.mark.parametrize("name", FOUR)
def test_chunks_do_not_change_the_score(name):
    photograph, _, fov = draw_eye()
    method = load_model(name).fitted
    prepared = method.prepare(photograph, fov, 112)
    stack = lazy_stack(
        method, method, dask.delayed(prepared, traverse=False), prepared.planes.shape, (41, 50)
    )
    assert stack.npartitions > 1
    chunked = method.score(stack.compute(scheduler="synchronous"))
    np.testing.assert_allclose(chunked, score_by_tile(method, prepared), atol=1e-3)


@pytest.mark.parametrize("name", FOUR)
def test_a_flat_photograph_has_no_vessels(name):
    fov = draw_eye(shape=(200, 200))[2]
    found = load_model(name).segment(np.full((200, 200, 3), 117, np.uint8), fov)
    assert np.isfinite(found.probability()).all()
    assert not found.mask.any()


@pytest.mark.parametrize(
    ("name", "parameters", "cause"),
    [
        ("bankhead", {"share": 15}, "share is 15"),
        ("bankhead", {"levels": []}, "levels"),
        ("nguyen", {"step": "many"}, "step"),
        ("soares", {"classifier": "svm"}, "'gmm', 'knn' or 'lmse'"),
        ("fabc", {"features": ["gabbor"]}, "'gabbor' is not one of"),
    ],
)
def test_a_bad_parameter_is_named(name, parameters, cause):
    with pytest.raises(FabcError, match=cause):
        make_method(name, parameters)


@pytest.mark.parametrize(
    ("name", "published"), [("soares", 0.947), ("sofka", 0.933), ("bankhead", 0.939), ("nguyen", 0.941)]
)
def test_a_shipped_model_comes_near_the_published_accuracy_on_drive(data, name, published):
    model, accuracies = load_model(name), []
    for number in range(1, 21):
        files = (
            f"images/{number:02}_test.tif",
            f"mask/{number:02}_test_mask.gif",
            f"1st_manual/{number:02}_manual1.gif",
        )
        photograph, fov, truth = (np.asarray(Image.open(data / "DRIVE/test" / file)) for file in files)
        accuracies.append(np.mean((model.segment(photograph, fov > 0).mask == (truth > 0))[fov > 0]))
    assert np.mean(accuracies) > published - 0.003
