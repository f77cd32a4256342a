import numpy as np
from fabc_dask.imaging.relief import FLAT, relief


def with_vessels(photograph, fov, coverage):
    planes = relief(photograph, fov)
    planes[..., 3] = FLAT + (coverage >> 2)
    return planes
