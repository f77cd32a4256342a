import numpy as np
import pandas as pd
import pytest

from fabc_dask.findings.microns import in_microns

ROW = {"disc_diameter_px": 150, "fov_diameter": 1100, "calibre_px": 4.75, "crae_px": 12.5}


@pytest.mark.parametrize(
    ("lacking", "size", "reason"),
    [
        ((), 12, ""),
        ((), 84.7, "a pixel of 84.7 µm would make the disc 12.7 mm across"),
        ((), 4, "a pixel of 4 µm would make the disc 0.6 mm across"),
        (["disc_diameter_px"], 4, ""),
        (["disc_diameter_px"], 0.012, "a pixel of 0.012 µm would make the field of view 0.0132 mm across"),
        (
            ["disc_diameter_px", "fov_diameter"],
            12e3,
            "a pixel of 12000 µm would make the mean vessel 57 mm across",
        ),
    ],
)
def test_an_impossible_pixel_size_gives_a_reason_and_no_microns(lacking, size, reason):
    found = in_microns({name: value for name, value in ROW.items() if name not in lacking}, size)
    assert found["microns_reason"] == reason
    assert found["crae_um"] == pytest.approx(np.nan if reason else 12.5 * size, nan_ok=True)


def test_a_table_is_checked_row_by_row_and_an_unknown_size_needs_no_reason():
    found = pd.DataFrame(in_microns(pd.DataFrame([ROW] * 3), [12, np.nan, 100]))
    np.testing.assert_array_equal(found["calibre_um"], [57, np.nan, np.nan])
    assert found["microns_reason"].astype(bool).tolist() == [False, False, True]
    assert found["crve_um"].isna().all()
