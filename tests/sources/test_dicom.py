import io

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space

from fabc_dask.errors import ImageError, NotAnImageError
from fabc_dask.sources.decode.photograph import read_photograph, read_scaled_photograph
from tests.phantom import draw_eye

EYE = draw_eye()[0]
GREY = EYE[..., 1]
YBR = convert_color_space(EYE, "RGB", "YBR_FULL")
TWELVE = EYE.astype(np.uint16) << 4


def dicom(pixels, space, syntax=uid.ExplicitVRLittleEndian, stream=None, preamble=True, **elements):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.OphthalmicPhotography8BitImageStorage, "1.2.3"
    dataset.PatientName = "Private^Name"
    dataset.set_pixel_data(pixels, space, 8 if pixels.itemsize == 1 else 12, generate_instance_uid=False)
    dataset.update(elements)
    if syntax == uid.RLELossless:
        dataset.compress(syntax, generate_instance_uid=False)
    dataset.file_meta.TransferSyntaxUID = syntax
    if stream:
        dataset.PixelData = encapsulate([stream], fragments_per_frame=2)
        dataset["PixelData"].VR = "OB"
    if not preamble:
        del dataset.file_meta
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=preamble, implicit_vr=None if preamble else True)
    return file.getvalue()


def jpeg(**options):
    file = io.BytesIO()
    Image.fromarray(EYE).save(file, "JPEG", quality=95, **options)
    return file.getvalue()


def unmarked_rgb_jpeg():
    """Return RGB components with nothing in the stream to say so."""
    stream = jpeg(keep_rgb=True).replace(b"Adobe", b"Other")
    return stream.replace(b"R\x11\0G\x11\0B\x11\0", b"\1\x11\0\2\x11\0\3\x11\0").replace(
        b"\3R\0G\0B\0", b"\3\1\0\2\0\3\0"
    )


def j2k(pixels, **options):
    return imagecodecs.jpeg2k_encode(pixels, level=0, codecformat="j2k", **options)


def jp2(pixels, space, **options):
    return imagecodecs.jpeg2k_encode(pixels, level=0, colorspace=imagecodecs.JPEG2K.CLRSPC[space], **options)


def lossless_jpeg(pixels):
    return imagecodecs.jpeg8_encode(pixels, lossless=True, colorspace="RGB", outcolorspace="RGB")


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "1.2.840.1").write_bytes(data)
        return read_photograph(str(tmp_path / "1.2.840.1"))

    return read


EXACT = {
    "RGB": dicom(EYE, "RGB"),
    "no preamble": dicom(EYE, "RGB", preamble=False),
    "planar": dicom(EYE, "RGB", PlanarConfiguration=1, PixelData=EYE.transpose(2, 0, 1).tobytes()),
    "12 bits": dicom(TWELVE, "RGB"),
    "RLE": dicom(EYE, "RGB", uid.RLELossless),
    "deflated": dicom(EYE, "RGB", uid.DeflatedExplicitVRLittleEndian),
    "lossless JPEG": dicom(EYE, "RGB", uid.JPEGLosslessSV1, lossless_jpeg(EYE)),
    "JPEG-LS": dicom(EYE, "RGB", uid.JPEGLSLossless, imagecodecs.jpegls_encode(EYE)),
    "JPEG 2000": dicom(EYE, "RGB", uid.JPEG2000Lossless, j2k(EYE), PhotometricInterpretation="YBR_RCT"),
    "JPEG 2000, 12 bits": dicom(TWELVE, "RGB", uid.JPEG2000Lossless, j2k(TWELVE, bitspersample=12)),
    "JPEG 2000 that claims YBR": dicom(EYE, "YBR_FULL", uid.JPEG2000Lossless, j2k(EYE, mct=True)),
}
CLOSE = {
    "YBR": dicom(YBR, "YBR_FULL"),
    "YBR, 12 bits": dicom(YBR.astype(np.uint16) << 4, "YBR_FULL"),
    "YBR 4:2:2": dicom(YBR, "YBR_FULL_422"),
    "YBR, RLE": dicom(YBR, "YBR_FULL", uid.RLELossless),
    "YBR, JPEG": dicom(EYE, "YBR_FULL_422", uid.JPEGBaseline8Bit, jpeg(subsampling=1)),
    "YBR, lossless JPEG": dicom(YBR, "YBR_FULL", uid.JPEGLosslessSV1, lossless_jpeg(YBR)),
    "YBR, JPEG 2000": dicom(YBR, "YBR_FULL", uid.JPEG2000Lossless, j2k(YBR, mct=False)),
    "YBR, JP2 that says sYCC": dicom(YBR, "YBR_FULL", uid.JPEG2000Lossless, jp2(YBR, "SYCC", mct=False)),
    "YBR, JP2 that says sRGB": dicom(YBR, "YBR_FULL", uid.JPEG2000Lossless, jp2(YBR, "SRGB", mct=False)),
    "RGB, JP2 that says sYCC": dicom(
        EYE,
        "RGB",
        uid.JPEG2000Lossless,
        jp2(EYE, "SRGB", mct=True).replace(b"\0\0\0\0\0\x10", b"\0\0\0\0\0\x12", 1),
    ),
    "YBR JPEG that claims RGB": dicom(EYE, "RGB", uid.JPEGBaseline8Bit, jpeg(subsampling=0)),
    "RGB JPEG that claims YBR": dicom(EYE, "YBR_FULL", uid.JPEGBaseline8Bit, jpeg(keep_rgb=True)),
    "RGB JPEG with no marker": dicom(EYE, "RGB", uid.JPEGBaseline8Bit, unmarked_rgb_jpeg()),
}


@pytest.mark.parametrize("form", EXACT)
def test_lossless_forms_give_identical_pixels(read, form):
    np.testing.assert_array_equal(read(EXACT[form]), EYE)


@pytest.mark.parametrize("form", CLOSE)
def test_no_colour_space_turns_the_eye_green(read, form):
    assert np.abs(read(CLOSE[form]).astype(int) - EYE).mean() < 3


@pytest.mark.parametrize(
    ("pixels", "space"),
    [
        (GREY, "MONOCHROME2"),
        (255 - GREY, "MONOCHROME1"),
        (TWELVE[..., 1], "MONOCHROME2"),
        (4095 - TWELVE[..., 1], "MONOCHROME1"),
        (TWELVE[..., 1].astype(np.int16) - 2048, "MONOCHROME2"),
    ],
)
def test_monochrome_is_dark_where_there_is_no_light(read, pixels, space):
    np.testing.assert_array_equal(read(dicom(pixels, space)), EYE[..., [1, 1, 1]])


def test_a_palette_is_applied(read):
    tables = {}
    for colour, table in zip(("Red", "Green", "Blue"), np.arange(256) // [[1], [2], [4]], strict=True):
        tables[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tables[f"{colour}PaletteColorLookupTableData"] = (table * 257).astype("<u2").tobytes()
    np.testing.assert_array_equal(read(dicom(GREY, "PALETTE COLOR", **tables)), GREY[..., None] // [1, 2, 4])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (dicom(np.stack([EYE, EYE]), "RGB"), "several frames"),
        (dicom(EYE, "RGB", Rows=60_000, Columns=60_000), "limit of 100"),
        (dicom(EYE, "RGB", uid.MPEG2MPML, b"some video"), "not supported"),
        (dicom(EYE, "RGB", PhotometricInterpretation="PRIVATE"), "not supported"),
        (EXACT["RGB"][:400], "truncated"),
        (EXACT["RGB"][:-500], "truncated"),
        (CLOSE["YBR, JPEG"][:-500], "truncated"),
        (
            dicom(EYE, "RGB", uid.JPEGLosslessSV1, lossless_jpeg(EYE)[:5000] + lossless_jpeg(EYE)[5400:]),
            "corrupt",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_gives_the_cause_and_nothing_from_the_header(read, data, cause):
    with pytest.raises(ImageError, match=cause) as refusal:
        read(data)
    assert refusal.type is ImageError
    assert "private" not in str(refusal.value).lower().rpartition("1.2.840.1")[2]


@pytest.mark.parametrize(
    ("spacing", "microns"),
    [
        ([0.008, 0.008], 8),
        ([1, 1], 1000),
        ([0, 0], None),
        ([0.008, 0.009], None),
        (0.008, None),
        (None, None),
    ],
)
def test_a_pixel_size_counts_only_if_it_is_square_and_positive(tmp_path, spacing, microns):
    (tmp_path / "a.dcm").write_bytes(dicom(EYE, "RGB", PixelSpacing=spacing))
    assert read_scaled_photograph(str(tmp_path / "a.dcm"))[1] == microns


def test_a_pixel_size_is_found_in_the_functional_groups(tmp_path):
    measures, group = Dataset(), Dataset()
    measures.PixelSpacing, group.PixelMeasuresSequence = [0.012, 0.012], [measures]
    (tmp_path / "a.dcm").write_bytes(dicom(EYE, "RGB", SharedFunctionalGroupsSequence=[group]))
    assert read_scaled_photograph(str(tmp_path / "a.dcm"))[1] == 12


@pytest.mark.parametrize(
    ("kind", "modality"),
    [(uid.EncapsulatedPDFStorage, "OP"), (uid.BasicTextSRStorage, "SR"), ("1.2.3.4", "DOC")],
)
def test_a_report_is_no_image(read, kind, modality):
    report, file = Dataset(), io.BytesIO()
    report.update({"SOPClassUID": kind, "SOPInstanceUID": "1.2.3", "Modality": modality})
    report.save_as(file, enforce_file_format=True, implicit_vr=True)
    with pytest.raises(NotAnImageError):
        read(file.getvalue())


def test_a_photograph_cut_anywhere_before_its_pixels_is_not_taken_for_a_report(read):
    for length in range(132, EXACT["RGB"].index(b"\xe0\x7f\x10\0")):
        with pytest.raises(ImageError) as refusal:
            read(EXACT["RGB"][:length])
        assert refusal.type is ImageError
