"""Corrections of a drawn artery that crosses a drawn vein."""

import numpy as np
import pytest

from fabc_dask.anatomy.retina import Point
from fabc_dask.findings.anatomy import Anatomy
from fabc_dask.findings.drawing import LEFT_OUT, Drawing, disc_in, mark_segments, paint, planes_of, round_disc
from fabc_dask.imaging.vessel_types import ARTERY, CROSSING, VEIN

MARKS, EVERYWHERE = np.zeros((101, 101), np.uint8), np.ones((101, 101), bool)
MARKS[48:53], MARKS[:, 48:53], MARKS[48:53, 48:53] = ARTERY, VEIN, CROSSING
LINES = [np.linspace(start, end, 51) for start, end in (([0, 50], [100, 50]), ([50, 0], [50, 100]))]


@pytest.mark.parametrize("mark", [VEIN, LEFT_OUT, 0])
def test_marking_a_segment_leaves_the_vessel_that_crosses_it_whole(mark):
    marked = mark_segments(MARKS, LINES, np.array([5.0, 5.0]), [0], mark)
    assert np.array_equal(marked[:, 48:53], MARKS[:, 48:53])
    assert (np.delete(marked[48:53], np.s_[46:55], axis=1) == mark).all()
    assert Drawing(marked).changes(Drawing(MARKS)) == ["artery_vein" if mark == VEIN else "mask"]
    planes = planes_of(Drawing(marked))
    assert (planes["mask"][50, 5], planes["label"][50, 5] > 0) == (mark == VEIN, mark > 0)


@pytest.mark.parametrize("width", [1, 3, 5, 21])
def test_a_brush_is_as_wide_as_it_says(width):
    painted = paint(MARKS * 0, np.array([[20.0, 50], [80, 50]]), width, VEIN, EVERYWHERE)
    assert np.count_nonzero(painted[:, 50]) == width


def test_a_disc_is_read_back_from_its_plane():
    disc = disc_in(round_disc(40.5, 60, 30).mask(MARKS.shape))
    assert (*disc.centre, disc.diameter) == pytest.approx((40.5, 60, 30), abs=0.3)
    assert disc_in(~EVERYWHERE) is None


def test_the_side_and_the_centring_follow_moved_landmarks():
    automatic = Anatomy(MARKS > 0, MARKS, round_disc(20, 50, 12), Point(50, 50), "left", "macula")
    moved = Drawing.of(automatic)._replace(disc=round_disc(55, 50, 12), fovea=Point(20, 50))
    anatomy = moved.anatomy(automatic, EVERYWHERE, 100)
    assert (anatomy.side, anatomy.centring) == ("right", "disc")
