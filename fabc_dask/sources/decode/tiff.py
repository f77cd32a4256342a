"""TIFF at its full bit depth, told apart from the camera RAW formats that share its container."""

import io
from itertools import islice

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, TiffPage

from fabc_dask.errors import ImageError
from fabc_dask.imaging.pixels import MAX_PIXELS, check_size
from fabc_dask.sources.decode.colour import cmyk_to_rgb

_MAX_PAGES = 32
_THUMBNAIL_AREA = 0.3  # of the photograph's; the next level of a pyramid has a quarter
_ORIENTATION, _CFA_PATTERN, _DNG_VERSION = 274, 33422, 50706
_RAW_COMPRESSIONS = (32767, 34713, 65535)  # Sony, Nikon, Pentax


def decode_tiff(data: bytes) -> tuple[np.ndarray, int]:
    """Return the pixels, channels last, and the EXIF orientation."""
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        page = _photograph_page(tiff)
        check_size(page.imagelength, page.imagewidth)
        if page.samplesperpixel > 5 or page.tilelength * page.tilewidth > MAX_PIXELS:
            raise ImageError("this TIFF's channels or tiles are not those of a photograph")
        spans = list(zip(page.dataoffsets, page.databytecounts, strict=True))
        if any(not count or offset + count > len(data) for offset, count in spans):
            raise ImageError("truncated TIFF: the file ends before the picture does")
        if page.compression == COMPRESSION.JPEG:
            from fabc_dask.sources.decode.jpeg_scans import check_scans

            for offset, count in spans if page.jpegheader is None else ():
                check_scans((page.jpegtables or b"")[:-2] + data[offset : offset + count])
        return _pixels(page, data), int(page.tags.valueof(_ORIENTATION, 1))


def _photograph_page(tiff: tifffile.TiffFile) -> TiffPage:
    pages = [page.aspage() for page in islice(tiff.pages, _MAX_PAGES)]
    if not pages:
        raise ImageError("truncated or corrupt TIFF: it holds no picture")
    pages += [child.aspage() for page in pages for child in islice(page.pages or (), _MAX_PAGES)]
    if any(map(_is_raw, pages)):
        raise ImageError("camera RAW is not supported: export the photograph as TIFF, PNG or JPEG")
    largest = max(pages, key=_area)
    frames = sum(
        page.imagedepth
        for page in pages
        if _area(page) > _THUMBNAIL_AREA * _area(largest) and not (page.is_reduced or page.is_mask)
    )
    if frames > 1:
        raise ImageError("the file holds several frames, not one photograph")
    return largest


def _area(page: TiffPage) -> int:
    return page.imagelength * page.imagewidth


def _is_raw(page: TiffPage) -> bool:
    return (
        page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
        or page.compression in _RAW_COMPRESSIONS
        or _DNG_VERSION in page.tags
        or _CFA_PATTERN in page.tags
    )


def _pixels(page: TiffPage, data: bytes) -> np.ndarray:
    space = page.photometric
    if space == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG:
        return _through_pillow(page, data)
    pixels = page.asarray(maxworkers=1)
    if page.axes.startswith("S"):
        pixels = np.moveaxis(pixels, 0, -1)
    if space == PHOTOMETRIC.PALETTE and page.colormap is not None:
        palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        return palette.astype(np.uint8).take(pixels if pixels.ndim == 2 else pixels[..., 0], axis=0)
    if space == PHOTOMETRIC.MINISWHITE:
        return ~pixels if pixels.dtype == bool else 2**page.bitspersample - 1 - pixels
    if space == PHOTOMETRIC.SEPARATED:
        return cmyk_to_rgb(pixels, page.bitspersample)
    if space not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR):
        raise ImageError(f"the TIFF colour space {getattr(space, 'name', space)} is not supported")
    return pixels


def _through_pillow(page: TiffPage, data: bytes) -> np.ndarray:
    """Read subsampled YCbCr, which tifffile does not."""
    from PIL.TiffImagePlugin import TiffImageFile

    image = TiffImageFile(io.BytesIO(data))
    image.seek(page.index)
    image.getexif().pop(_ORIENTATION, None)  # the caller turns the picture
    return np.asarray(image.convert("RGB"))
