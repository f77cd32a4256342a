import pytest

from fabc_dask.errors import FabcError, ImageError
from fabc_dask.sources.listing.pixel_size import pixel_size_um


@pytest.mark.parametrize(
    "columns",
    [
        {"pixel_size_um": "6.5"},
        {"Pixel size (µm)": "6,5"},
        {"PixelSpacingMM": "0.0065"},
        {"pixelsize [mm]": "6.5E-03"},
        {"microns per pixel": "6.5"},
        {"pixel_size_um": "6.5 µm"},
        {"pixel_size_mm": "0.0065MM "},
        {"um/px": "6.5"},
        {"pixel_size_um": "6.5", "pixel_size_mm": "0.0065", "axial_length_mm": "24", "num_pixels": "9"},
    ],
)
def test_pixel_size_takes_its_unit_from_the_column_name(columns):
    assert pixel_size_um(columns) == pytest.approx(6.5)


@pytest.mark.parametrize(
    "columns", [{}, {"pixel_size_um": ""}, {"pixel_size_mm": "N/A"}, {"resolution": "4K"}]
)
def test_pixel_size_may_be_absent(columns):
    assert pixel_size_um(columns) is None


@pytest.mark.parametrize(
    ("columns", "kind"),
    [
        ({"pixel_size": "6.5"}, FabcError),
        ({"pixel_size_um_or_mm": "6.5"}, FabcError),
        ({"pixels_per_mm": "150"}, FabcError),
        ({"pixel_size_um": "about 6"}, ImageError),
        ({"pixel_size_um": "6.5 mm"}, ImageError),
        ({"pixel_size_um": "0"}, ImageError),
        ({"pixel_size_um": "6.5", "pixel_size_mm": "6.5"}, ImageError),
    ],
)
def test_an_ambiguous_pixel_size_names_its_column(columns, kind):
    with pytest.raises(FabcError, match=next(iter(columns))) as refusal:
        pixel_size_um(columns)
    assert refusal.type is kind
