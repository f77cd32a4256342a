import cv2
import pytest
from skimage import data as pictures


@pytest.fixture(scope="package")
def eye():
    """scikit-image's left eye, 700 pixels a side."""
    return cv2.resize(pictures.retina(), (700, 700), interpolation=cv2.INTER_AREA)
