import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from skimage import morphology

from fabc_dask.vessels.skeleton import follow, thin


def blobs(seed):
    noise = np.random.default_rng(seed).standard_normal((48, 60))
    return np.pad(cv2.GaussianBlur(noise, (0, 0), 1 + seed % 3) > 0, 1).astype(np.uint8)


@given(st.integers(0, 1000))
def test_thinning_equals_scikit_images(seed):
    mask = blobs(seed)
    expected = morphology.thin(mask)
    thin(mask)
    assert np.array_equal(mask, expected)


@given(st.integers(0, 1000))
def test_paths_take_each_line_pixel_once_and_in_order(seed):
    thin(skeleton := blobs(seed))
    pixels, starts, junctions = follow(skeleton)
    assert sorted(pixels[~junctions.take(pixels)]) == list(np.flatnonzero(skeleton & ~junctions))
    for path in np.split(pixels, starts[1:-1]):
        assert (np.abs(np.diff(np.divmod(path, skeleton.shape[1]))).max(axis=0) == 1).all()
