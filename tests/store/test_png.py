import io

import cv2
import numpy as np
from PIL import Image

from fabc_dask.imaging.vessel_types import ARTERY, CROSSING, VEIN
from fabc_dask.store import png


def test_two_other_libraries_read_masks_and_types_as_they_were_written():
    types = np.random.default_rng(0).integers(0, 4, (37, 51), np.uint8)[:, ::-1]
    colours = np.dstack([types == ARTERY, types == CROSSING, types == VEIN]) * 255
    for data, expected in [
        (png.png_bytes(types > 0), np.dstack([types > 0] * 3) * 255),
        (png.png_bytes(types, png.PALETTES["artery_vein"]), colours),
    ]:
        assert png.is_sealed(data)
        assert np.array_equal(Image.open(io.BytesIO(data)).convert("RGB"), expected)
        assert np.array_equal(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB), expected)
