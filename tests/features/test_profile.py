import numpy as np
import pytest

from fabc_dask.features.filtering import centre
from fabc_dask.features.names import SCALES
from fabc_dask.features.oriented import best_matched_kernel, matched_filter, matched_kernels
from fabc_dask.features.profile import HALO, PROFILE_NAMES, vessel_profile


def across(degrees):
    y, x = np.mgrid[-HALO : HALO + 1, -HALO : HALO + 1]
    return y * np.sin(np.radians(degrees)) + x * np.cos(np.radians(degrees))


def measures(tile):
    return dict(zip(PROFILE_NAMES, vessel_profile(tile.astype(np.float32))[:, 0, 0], strict=True))


@pytest.mark.parametrize("degrees", range(0, 180, 15))
@pytest.mark.parametrize("sigma", [2, 4])
def test_the_best_kernel_has_the_vessels_width_and_direction(degrees, sigma):
    tile = (1 - 0.2 * np.exp(-(across(degrees) ** 2) / (2 * sigma**2))).astype(np.float32)
    response, winner = best_matched_kernel(tile, SCALES, (1, 1))
    width, y, x = matched_kernels(SCALES)[winner.item()]
    assert response == matched_filter(tile, SCALES, (1, 1))
    assert width == sigma
    assert abs(y * np.sin(np.radians(degrees)) + x * np.cos(np.radians(degrees))) > 0.999
    found = measures(tile)
    assert min(value for name, value in found.items() if "confidence" in name) > 0.7
    steepest = 0.2 * sigma**2 / (sigma**2 + 1) ** 1.5 * np.exp(-(sigma**2) / (2 * (sigma**2 + 1)))
    assert [found["stronger_edge"], found["weaker_edge"]] == pytest.approx([steepest] * 2, rel=0.15)


def test_a_step_has_one_border_where_a_vessel_has_two():
    found = measures(0.5 + 0.1 * np.tanh(across(30) - 2.5))
    assert found["stronger_edge"] > 10 * abs(found["weaker_edge"])


def test_confidences_ignore_contrast_and_strengths_follow_it():
    tile = np.random.default_rng(0).random((2 * HALO + 12, 2 * HALO + 12), np.float32)
    plain, faint = vessel_profile(tile), vessel_profile(tile / 4)
    np.testing.assert_allclose(faint[1::2], plain[1::2], atol=1e-5)
    np.testing.assert_allclose(faint[::2], plain[::2] / 4, atol=1e-6)
    np.testing.assert_array_equal(vessel_profile(tile[3:-3, 3:-3]), centre(plain, (6, 6)))
