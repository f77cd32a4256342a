import numpy as np
from scipy import ndimage

from fabc_dask.features.starlet import wavelet_levels


def test_levels_equal_the_formula_even_when_the_taps_reach_past_the_plane():
    plane = np.random.default_rng(0).random((37, 50), np.float32)
    levels, coarse = list(wavelet_levels(plane, 6)), plane.astype(float)
    assert len(levels) == 6
    for j, level in enumerate(levels):
        taps = np.zeros(4 * 2**j + 1)
        taps[:: 2**j] = np.array([1, 4, 6, 4, 1]) / 16
        coarser = ndimage.correlate1d(ndimage.correlate1d(coarse, taps, 0), taps, 1)
        np.testing.assert_allclose(level, coarse - coarser, atol=1e-6)
        coarse = coarser
