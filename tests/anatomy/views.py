import cv2
import numpy as np

from fabc_dask.anatomy.retina import Retina
from fabc_dask.imaging.fov import find_fov
from fabc_dask.imaging.pixels import as_photograph


def retina(picture, **options):
    photograph = as_photograph(picture)
    return Retina.of(photograph, find_fov(photograph), **options)


def through_aperture(picture, centre, radius):
    return picture * cv2.circle(np.zeros(picture.shape[:2], np.uint8), centre, radius, 1, -1)[..., None]
