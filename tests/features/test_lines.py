import numpy as np
import pytest
from scipy import ndimage

from fabc_dask.features.lines import line_responses


def plain_response(plane, window, length):
    means = []
    for angle in np.radians(np.arange(0, 180, 15)):
        line, (y, x) = np.zeros((length, length)), (np.sin(angle), np.cos(angle))
        for step in np.arange(length) - length // 2:
            along = step / max(abs(y), abs(x))
            line[length // 2 + round(along * y), length // 2 + round(along * x)] = 1
        assert line.sum() == length
        means.append(ndimage.correlate(plane, line / length))
    reach = window // 2
    return (np.max(means, axis=0) - ndimage.uniform_filter(plane, window))[reach:-reach, reach:-reach]


@pytest.mark.parametrize(("window", "lengths"), [(15, [1, 3, 9, 15]), (31, [5, 21])])
def test_responses_equal_the_formula(window, lengths):
    plane = np.random.default_rng(0).random((50, 61), np.float32)
    expected = np.array([plain_response(plane, window, length) for length in lengths])
    weights = np.random.default_rng(1).random((2, len(lengths)), np.float32)
    summed = np.tensordot(weights, expected, 1)
    np.testing.assert_allclose(line_responses(plane, window, lengths, weights), summed, atol=1e-5)
    np.testing.assert_allclose(line_responses(plane, window, lengths, weights, 3), summed[:, ::3], atol=1e-5)
