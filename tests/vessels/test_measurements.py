import cv2
import numpy as np
import pytest

from fabc_dask import ImageError, measure
from fabc_dask.vessels.shape import fractal_dimensions
from tests.vessels.drawn import arc, arc_over_chord, draw, line, wave

WIDTHS = (3, 4.5, 8, 15, 30)


def of(curve, width, degrees=0, *, alone=False, **drawing):
    photograph, mask = draw(curve, width, degrees, **drawing)
    return measure(mask, photograph=None if alone else photograph, fov=np.ones_like(mask))


@pytest.mark.parametrize("width", WIDTHS)
def test_calibre_holds_at_every_angle(width):
    for degrees in range(0, 180, 5):
        summary, _ = of(line(120), width, degrees, side=240)
        assert summary["calibre_px"] == pytest.approx(width, abs=0.5, rel=0.05), degrees
        assert summary["tortuosity"] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("width", [3, 7, 12, 30])
def test_calibre_holds_for_a_mask_alone(width):
    for degrees in range(0, 180, 15):
        calibre = of(line(120), width, degrees, side=240, alone=True).summary["calibre_px"]
        assert calibre == pytest.approx(width, abs=0.5, rel=0.05), degrees


@pytest.mark.parametrize("width", [3, 30])
@pytest.mark.parametrize("degrees", [0, 45, 100])
def test_calibre_holds_when_the_mask_is_traced_at_a_quarter_of_its_size(width, degrees):
    summary, segments = of(line(600), width, degrees, side=2300)
    assert summary["calibre_px"] == pytest.approx(width, abs=0.5, rel=0.05)
    assert segments["length_px"].tolist() == [pytest.approx(600, rel=0.02)]


@pytest.mark.parametrize("drawn", [8, 16])
def test_calibre_is_the_photographs_whatever_the_mask_or_a_central_reflex(drawn):
    photograph, _ = draw(line(200), 12, 30, side=300, reflex=0.6)
    _, mask = draw(line(200), drawn, 30, side=300)
    for picture, bright in ((photograph, False), (255 - photograph, True)):
        found = measure(mask, photograph=picture, fov=np.ones_like(mask), bright_vessels=bright)
        assert found.summary["calibre_px"] == pytest.approx(12, rel=0.05)


@pytest.mark.parametrize("width", [3, 8, 30])
@pytest.mark.parametrize(
    "curve", [arc(110, np.pi), arc(200, 1.2), wave(320, 22, 2)], ids=["half", "arc", "wave"]
)
def test_arc_over_chord_holds_at_every_angle(curve, width):
    for degrees in range(0, 360, 45 - width):
        tortuosity = of(curve, width, degrees, side=400).summary["tortuosity"]
        assert tortuosity == pytest.approx(arc_over_chord(curve), rel=0.01), degrees


def test_a_semicircle_has_its_radius_length_and_ends():
    summary, segments = of(arc(100, np.pi), 12, side=800)
    assert summary["squared_curvature_px"] == pytest.approx(1 / 100**2, rel=0.1)
    assert summary["curvature_fov"] == pytest.approx(np.hypot(800, 800) / 100, rel=0.05)
    assert summary["vessel_length_px"] == pytest.approx(100 * np.pi, rel=0.01)
    ends = segments[["start_x", "start_y", "end_x", "end_y"]].to_numpy()
    np.testing.assert_allclose(ends, [[350.3, 300.2, 350.3, 500.2]], atol=1.5)


def test_branches_and_crossings_count_once_and_spurs_and_specks_do_not():
    mask = np.zeros((600, 600), np.uint8)
    for start, end in [((50, 300), (550, 300)), ((150, 300), (250, 100)), ((400, 150), (430, 450))]:
        cv2.line(mask, start, end, 1, 7)
    cv2.line(mask, (300, 300), (300, 294), 1, 3)
    mask[500:503, 100:103] = 1
    mask[300, 200] = 0
    summary, segments = measure(mask)
    assert (summary["branch_points"], summary["crossings"], len(segments)) == (1, 1, 4)


def test_a_ring_has_length_and_calibre_but_no_tortuosity():
    summary, _ = measure(cv2.circle(np.zeros((300, 300), np.uint8), (150, 150), 100, 255, 5))
    assert summary["vessel_length_px"] == pytest.approx(200 * np.pi, rel=0.02)
    assert summary["calibre_px"] > 4
    assert np.isnan(summary["tortuosity"])


def test_density_is_a_share_of_the_field_of_view_and_microns_follow_the_pixel_size():
    _, mask = draw(line(560), 10)
    fov = cv2.circle(np.zeros(mask.shape, np.uint8), (300, 300), 200, 1, -1).astype(bool)
    summary, _ = measure(mask, fov=fov, pixel_size_um=7)
    assert summary["vessel_density"] == pytest.approx((mask & fov).sum() / fov.sum(), rel=0.02)
    assert summary["calibre_fov"] == pytest.approx(10 / 400, rel=0.02)
    assert summary["calibre_um"] == pytest.approx(70, rel=0.02)


def test_the_fractal_dimension_of_a_line_a_gasket_and_a_plane():
    y, x = np.mgrid[:1024, :1024]
    shapes = (y == 500, y & x == 0, y >= 0)
    found = fractal_dimensions((x + 1j * y).ravel(), [shape.ravel() for shape in shapes], 256)
    assert found == pytest.approx([1, np.log2(3), 2], abs=0.08)


def test_what_cannot_be_measured_is_empty():
    assert measure(np.zeros((50, 50)), fov=np.ones((50, 50))).summary.isna().all()
    summary, _ = measure(draw(line(200), 5)[1])
    empty = ["vessel_density", "calibre_fov", "calibre_um", "curvature_fov", "vessel_length_fov"]
    assert summary[empty].isna().all()
    assert summary[["calibre_px", "tortuosity", "vessel_length_px"]].notna().all()


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (40, 40), (90, 7)])
def test_any_speckle_is_measured_or_left_empty(shape):
    for share in (0.05, 0.3):
        summary, _ = measure(np.random.default_rng(1).random(shape) < share)
        assert not (np.isinf(summary) | (summary < 0)).any()


def test_an_inverted_or_misfitting_mask_is_refused():
    photograph, mask = draw(line(200), 5)
    with pytest.raises(ImageError, match="inverted"):
        measure(~mask)
    with pytest.raises(ImageError, match="shape"):
        measure(mask[1:], photograph=photograph)


def test_the_thinnest_vessels_fade_out_of_density_but_not_out_of_length():
    def with_twig(width):
        twig = draw(line(600) + 200j, width, side=1200)[1] if width else False
        return measure(mask := draw(line(600), 16, side=1200)[1] | twig, fov=np.ones_like(mask)).summary

    full = np.hypot(1200, 1200) / 200
    alone = with_twig(0)
    for width, share in (3, 0), (6, 2 * 6 / full - 1), (10, 1):
        summary = with_twig(width)
        added = (summary["vessel_density"] - alone["vessel_density"]) * 1200**2 / (600 * width)
        assert added == pytest.approx(share, abs=0.08)
        assert summary["vessel_length_px"] == pytest.approx(1200, rel=0.02)


def test_the_main_vessels_count_in_full_however_thin_they_are():
    summary, _ = measure(mask := draw(line(600), 3, side=1600)[1], fov=np.ones_like(mask))
    assert summary["vessel_density"] == pytest.approx(mask.mean(), rel=0.1)
    assert np.isfinite(summary["fractal_dimension"])
