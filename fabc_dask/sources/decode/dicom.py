"""DICOM photographs. Only the elements that describe the pixels are read."""

import io
import warnings
import zlib

import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels import apply_color_lut, pixel_array
from pydicom.tag import Tag

from fabc_dask.errors import FabcError, ImageError, NotAnImageError
from fabc_dask.imaging.pixels import MAX_PIXELS, check_size
from fabc_dask.sources.decode.colour import ycc_to_rgb
from fabc_dask.sources.decode.jpeg import decode_jpeg, read_header
from fabc_dask.sources.decode.jpeg2000 import decode_jpeg2000

_IMAGE_PIXEL_GROUP = [*range(0x00280002, 0x00280012), *range(0x00280100, 0x00280104)]
_PALETTE = [*range(0x00281101, 0x00281104), *range(0x00281201, 0x00281204), *range(0x00281221, 0x00281224)]
_OTHERS = ("SOPClassUID", "Modality", "PixelSpacing", "PixelData")
_FUNCTIONAL_GROUPS = ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence")
_DOCUMENTS = ("DOC", "KO", "PR", "SR")  # modalities
_YBR = ("YBR_FULL", "YBR_FULL_422")
_SPACES = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR", "RGB", "YBR_ICT", "YBR_RCT", *_YBR)


def decode_dicom(data: bytes) -> tuple[np.ndarray, float | None]:
    """Return grey or RGB pixels, and their size in micrometres if it is given and they are square."""
    try:
        with warnings.catch_warnings(action="ignore"):
            dataset = _read(data)
            return _pixels(dataset), _pixel_size_um(dataset)
    except FabcError, ImportError, MemoryError:
        raise
    except Exception:
        # pydicom's errors and warnings quote the header, which names the patient.
        raise ImageError("truncated or corrupt DICOM") from None


def _pixel_size_um(dataset: pydicom.Dataset) -> float | None:
    groups = (group for name in _FUNCTIONAL_GROUPS for group in dataset.get(name) or ())
    measures = (each for group in groups for each in group.get("PixelMeasuresSequence") or ())
    try:
        spacings = (each.get("PixelSpacing") for each in (*measures, dataset))
        height, width = map(float, next(filter(None, spacings), ()))
    except TypeError, ValueError:
        return None
    return 1000 * width if width > 0 and abs(height / width - 1) < 0.01 else None


def _read(data: bytes) -> pydicom.Dataset:
    file = io.BytesIO(data)
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)  # pydicom inflates without a limit
        inflater.decompress(data[file.tell() :], 3 * MAX_PIXELS)
        if inflater.unconsumed_tail:
            raise ImageError("this deflated DICOM unpacks to more than the pixel limit allows")
    file.seek(0)
    wanted = [Tag(each) for each in (*_IMAGE_PIXEL_GROUP, *_PALETTE, *_FUNCTIONAL_GROUPS, *_OTHERS)]
    dataset = pydicom.dcmread(file, force=True, specific_tags=wanted)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, _ = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        )
    if "PixelData" not in dataset:
        kind = uid.UID(dataset.get("SOPClassUID") or meta.get("MediaStorageSOPClassUID") or "")
        # The standard names every class of photographs so. A maker's private class has only its modality.
        is_other = kind.type == "SOP Class" and "Image Storage" not in kind.name
        if "Rows" not in dataset and (
            is_other or (kind.is_private and dataset.get("Modality") in _DOCUMENTS)
        ):
            raise NotAnImageError("a DICOM file without a picture, such as a report")
        raise ImageError("this DICOM file is truncated, or holds no picture")
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise ImageError("the file holds several frames, not one photograph")
    if dataset.PhotometricInterpretation not in _SPACES:
        raise ImageError("this DICOM file's photometric interpretation is not supported")
    check_size(dataset.Rows, dataset.Columns)
    return dataset


def _pixels(dataset: pydicom.Dataset) -> np.ndarray:
    syntax, space = dataset.file_meta.TransferSyntaxUID, dataset.PhotometricInterpretation
    is_ybr = space in _YBR
    if syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes):
        frame = _only_frame(dataset)
        header = read_header(frame)
        # Where the stream and the header disagree, the stream is right. Converting twice turns an eye green.
        convert = space != "RGB" or header.names_colour_space or header.is_subsampled
        pixels = decode_jpeg(frame, header, convert_colour=convert)
        is_ybr &= header.is_lossless
    elif syntax in uid.JPEG2000TransferSyntaxes:
        pixels, is_ybr = decode_jpeg2000(_only_frame(dataset), space), False
    elif syntax in (*uid.UncompressedTransferSyntaxes, uid.RLELossless):
        pixels = pixel_array(dataset, raw=True)
        if pixels.ndim > 2 + (dataset.SamplesPerPixel > 1):
            raise ImageError("the file holds several frames, not one photograph")
    else:
        raise ImageError("this DICOM file's compression (transfer syntax) is not supported")
    if space == "PALETTE COLOR":
        return apply_color_lut(pixels, dataset)
    if pixels.dtype.kind == "i":
        pixels = (pixels.astype(np.int32) - min(int(pixels.min()), 0)).astype(np.uint16)
    if space == "MONOCHROME1":
        return _white(pixels, dataset) - pixels
    return ycc_to_rgb(pixels, dataset.BitsStored) if is_ybr else pixels


def _only_frame(dataset: pydicom.Dataset) -> bytes:
    frame, *others = generate_frames(dataset.PixelData, number_of_frames=1)
    if others:
        raise ImageError("the file holds several frames, not one photograph")
    return frame


def _white(pixels: np.ndarray, dataset: pydicom.Dataset) -> int:
    return min(2**dataset.BitsStored - 1, np.iinfo(pixels.dtype).max)
