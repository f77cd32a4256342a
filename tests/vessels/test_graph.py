"""Drawn trees and junctions, whose graph and measurements are known."""

from functools import cache

import cv2
import numpy as np
import PIL.Image
import pytest

from benchmarks.drawn_tree import CENTRE, RADIUS, SIDE, draw_tree
from fabc_dask import ImageError, measure
from fabc_dask.imaging.vessel_types import ARTERY, VEIN
from fabc_dask.vessels.equivalents import knudtson
from tests.vessels.drawn import arc_over_chord, draw, line, wave

tree_of = cache(draw_tree)
COLOURS = np.array([[0, 0, 0], [255, 0, 0], [0, 0, 255], [0, 255, 0]], np.uint8)


def measured(tree, **changes):
    given = {"mask": tree.types, "photograph": tree.photograph, "fov": tree.fov, "disc": tree.disc}
    return measure(**given | changes)


def lines(*strokes, side=600):
    """Each stroke is points, a width and a type. A later one lies over an earlier one."""
    types = np.zeros((side, side), np.uint8)
    for points, width, kind in strokes:
        xy = np.column_stack([np.real(points), np.imag(points)])
        cv2.polylines(types, [np.rint(16 * xy).astype(np.int32)], False, kind, width, shift=4)
    return types


def test_knudtsons_own_examples():
    assert (knudtson([100] * 6, 0.88), knudtson([100] * 6, 0.95)) == pytest.approx((174.8, 213.8), abs=0.05)
    assert knudtson([3, 12, 4], 0.5) == pytest.approx(0.5 * np.hypot(4, 0.5 * np.hypot(3, 12)))


@pytest.mark.parametrize("seed", range(3))
def test_a_drawn_tree_has_its_equivalents_angles_and_junctions(seed):
    summary, segments = measured(tree := tree_of(seed))
    crae, crve = knudtson(tree.widths(ARTERY), 0.88), knudtson(tree.widths(VEIN), 0.95)
    names = ["crae_px", "crve_px", "avr", "crae_c_px", "crve_c_px"]
    np.testing.assert_allclose(summary[names], [crae, crve, crae / crve, crae, crve], rtol=0.03)
    counts = ["zone_b_arteries", "zone_b_veins", "branch_points", "crossings"]
    assert summary[counts].tolist() == [6, 6, 12, len(tree.crossings)]
    for trunk, angle in zip(tree.trunks, tree.angles, strict=True):
        number = (segments["end_x"] + 1j * segments["end_y"] - trunk.end).abs().idxmin()
        segment, daughters = segments.loc[number], segments[segments["parent"] == number]
        assert (segment["zone_b"], segment["parent"], daughters["zone_b"].tolist()) == (True, -1, [False] * 2)
        assert {segment["type"], *daughters["type"]} == {"artery" if trunk.type == ARTERY else "vein"}
        assert (daughters["start_node"] == segment["end_node"]).all()
        assert segment["disc_distance"] == pytest.approx(1, abs=0.06)
        assert segment["branching_angle"] == pytest.approx(angle, abs=3)
        assert trunk.distances(segment["centreline"][:-5] @ [1, 1j]).max() < 1.5


@pytest.mark.parametrize("drawn_width", [0.7, 1.4])
def test_no_value_follows_how_wide_the_mask_is_drawn(drawn_width):
    names = ["vessel_density", "calibre_px", "crae_px", "crve_px", "fractal_dimension", "vessel_length_px"]
    other = measured(draw_tree(0, drawn_width=drawn_width)).summary
    np.testing.assert_allclose(other[names], measured(tree_of(0)).summary[names], rtol=0.025)


def test_types_are_taken_as_they_are_given_in_any_form():
    plain = measured(tree := tree_of(0)).summary
    palette = PIL.Image.fromarray(tree.types)
    palette.putpalette(COLOURS.tobytes())
    disc = np.abs(np.arange(SIDE) + 1j * np.arange(SIDE)[:, None] - CENTRE) < RADIUS
    assert measured(tree, mask=palette, disc=disc).summary["avr"] == pytest.approx(plain["avr"], rel=1e-3)
    swapped = measured(tree, mask=COLOURS[tree.types][..., ::-1]).summary
    assert swapped["crae_px"] == pytest.approx(knudtson(tree.widths(VEIN), 0.88), rel=0.03)
    assert swapped["vein_density"] == pytest.approx(plain["artery_density"], rel=0.01)


def test_a_broken_trunk_counts_once():
    tree = tree_of(0)
    widest = max(tree.trunks, key=lambda trunk: trunk.width * (abs(trunk.end - CENTRE) > 3.5 * RADIUS))
    gap = CENTRE + np.sign(widest.end - CENTRE) * 2.4 * RADIUS
    broken = cv2.circle(tree.types.copy(), (round(gap.real), round(gap.imag)), 10, 0, -1)
    names = ["crae_px", "crve_px"]
    np.testing.assert_allclose(
        measured(tree, mask=broken).summary[names], measured(tree).summary[names], 0.01
    )


def test_two_veins_that_the_mask_joins_near_the_disc_count_as_two():
    def ray(degrees, start=30):
        return 300 + 300j + np.array([start, 280]) * np.exp(1j * np.radians(degrees))

    others = [(ray(degrees), 7, kind) for degrees, kind in [(90, 1), (130, 2), (170, 1), (210, 2), (250, 1)]]
    joined = [*ray(-25, 60)[::-1], *ray(25, 60)]
    summary, _ = measure(lines((joined, 7, VEIN), *others), disc=(300, 300, 80))
    assert summary[["zone_b_arteries", "zone_b_veins"]].tolist() == [3, 4]


def test_a_blurred_photograph_keeps_the_calibre_of_thin_vessels():
    (trunk, mask), (twig, thin) = (
        draw(line(250) + 1j * at, width, 20, 300, 2.2, 0.5) for at, width in [(-40, 8), (40, 4)]
    )
    _, segments = measure(mask | thin, photograph=trunk - 150 + twig, fov=np.ones_like(mask))
    assert segments["calibre_px"].min() == pytest.approx(4, rel=0.2)


def test_an_artery_that_runs_as_one_with_a_vein_keeps_its_own_width():
    others = [(300 + 300j + np.array([30, 280]) * np.exp(1j * turn), 7, ARTERY) for turn in (2, 3, 4)]
    pair = [330 + 300j, 420 + 300j], 16, ARTERY
    artery, vein = ([420 + 296j, 580 + 230j], 7, ARTERY), ([420 + 304j, 580 + 370j], 7, VEIN)
    _, segments = measure(lines(*others, pair, artery, vein), disc=(300, 300, 90))
    widths = segments["zone_b_calibre_px"].dropna()
    assert (len(widths), widths.max()) == (4, pytest.approx(widths.median(), rel=0.15))


def test_vessels_that_leave_the_view_before_zone_b_still_count():
    tree, names = tree_of(0), ["crae_px", "crve_px"]
    cut = measured(tree, fov=tree.fov & (np.arange(SIDE) < CENTRE.real + 1.5 * RADIUS)).summary
    assert cut["zone_b_in_view"] == pytest.approx(0.7, abs=0.02)
    np.testing.assert_allclose(cut[names], measured(tree).summary[names], rtol=0.02)


def test_an_empty_zone_says_why():
    tree = tree_of(0)
    half = tree.fov & (np.arange(SIDE) < CENTRE.real)
    few = tree.types * ((tree.types != VEIN) | (np.arange(SIDE) < CENTRE.real - 2.4 * RADIUS))
    for changes, reason in [
        ({"disc": None, "photograph": None}, "no disc"),
        ({"mask": tree.types > 0}, "arteries and veins are not told apart"),
        ({"fov": half}, "too little is in view"),
        ({"mask": few}, "too few veins"),
    ]:
        found = measured(tree, **changes)
        assert (found.reasons["zone_b_reason"], np.isnan(found.summary["avr"])) == (reason, True)
    assert measured(tree, fov=half).summary["zone_b_in_view"] == pytest.approx(0.5, abs=0.02)


def test_regions_and_relative_lengths_follow_the_disc_and_the_fovea():
    def arm(degrees, width, kind):
        return [150 + 300j, 150 + 300j + 280 * np.exp(1j * np.radians(degrees))], width, kind

    types = lines(arm(-50, 11, VEIN), arm(-30, 7, ARTERY), arm(40, 7, ARTERY), arm(65, 11, VEIN))
    found = measure(types, fov=np.ones_like(types), disc=(150, 300, 80), fovea=(400, 300))
    summary, details = found.summary, found.details.set_index(["measure", "vessels", "region"])["value"]
    assert summary[["disc_fovea_px", "disc_diameter_df"]].tolist() == pytest.approx([250, 80 / 250])
    assert summary["calibre_df"] == pytest.approx(summary["calibre_px"] / 250)
    assert (summary["arcade_angle"], details["arcade_angle", "artery", "field"]) == pytest.approx(
        (115, 70), abs=1
    )
    width = summary["vein_calibre_px"]
    assert details["density", "vein", "zone_b"] == pytest.approx(
        2 * 40 * width / (5 * np.pi * 40**2), rel=0.06
    )
    lengths = [details["length_df", "vein", f"{half}_temporal"] for half in ("superior", "inferior")]
    assert lengths == pytest.approx(0.8 / np.sin(np.radians([50, 65])), rel=0.1)
    assert lengths[0] > lengths[1]


@pytest.mark.parametrize("typed", [True, False])
@pytest.mark.parametrize("widths", [(3, 3), (4, 12), (14, 14)])
def test_vessels_are_followed_through_a_crossing_at_any_angle(widths, typed):
    for degrees in (25, 35, 50, 70, 90):
        ways = np.exp(1j * np.radians([3 * degrees, 4 * degrees]))
        types = lines(
            *(
                (300 + 300j + way * np.array([-200, 200]), *rest)
                for way, *rest in zip(ways, widths, (1, 2), strict=True)
            )
        )
        summary, segments = measure(types if typed else types > 0)
        assert summary[["crossings", "branch_points"]].tolist() == [1, 0], degrees
        np.testing.assert_allclose(segments[["length_px", "tortuosity"]], [[400, 1]] * 2, rtol=0.015)


@pytest.mark.parametrize("apart", [0, 8, 25])
def test_branches_on_both_sides_of_a_trunk_are_no_crossing(apart):
    trunk, left, right = (
        [50 + 300j, 550 + 300j],
        [300 + 300j, 400 + 150j],
        np.add([300 + 300j, 400 + 450j], apart),
    )
    summary, _ = measure(lines((trunk, 10, 1), (left, 6, 1), (right, 6, 1)))
    assert summary[["crossings", "branch_points"]].tolist() == [0, 2]


@pytest.mark.parametrize(("start", "count"), [(304 + 288j, 1), (320 + 260j, 0), (566 + 300j, 0)])
def test_a_twig_that_stops_just_short_of_a_trunks_side_is_a_branching(start, count):
    types = lines(([50 + 300j, 550 + 300j], 8, ARTERY), ([start, start + 90 - 90j], 3, ARTERY), side=700)
    summary, segments = measure(types, disc=(40, 300, 40))
    assert (summary["branch_points"], (segments["length_px"] > 100).sum()) == (count, 2)


def test_tortuosity_does_not_follow_how_many_twigs_are_found():
    trunk = 300 + 450j + 250 * np.exp(1j * np.linspace(-2.7, -0.45, 200))
    twigs = [([at, at + 0.12 * (at - 300 - 450j)], 3, ARTERY) for at in trunk[20::20]]
    few, many = (measure(lines((trunk, 7, ARTERY), *some)).summary for some in (twigs[:1], twigs[::3]))
    assert (few["branch_points"], many["branch_points"]) == (1, 3)
    assert many["tortuosity"] - 1 == pytest.approx(few["tortuosity"] - 1, rel=0.25)
    assert few["tortuosity"] - 1 == pytest.approx((60 / 250) ** 2 / 24, rel=0.25)


@pytest.mark.parametrize("second", [ARTERY, VEIN])
def test_two_vessels_that_meet_in_a_hairpin_are_two_straight_ones(second):
    summary, segments = measure(
        lines(([100 + 270j, 500 + 298j], 6, 1), ([100 + 330j, 500 + 302j], 6, second))
    )
    assert ((segments["length_px"] > 300).sum(), summary["tortuosity"]) == (2, pytest.approx(1, abs=0.01))
    u_turn = lines(([100 + 293j, 500 + 293j, 500 + 307j, 100 + 307j], 6, 1))
    assert measure(u_turn).summary["tortuosity"] < 1.03


def test_an_artery_and_a_vein_that_touch_all_along_stay_two():
    _, segments = measure(
        COLOURS[lines(([100 + 296j, 500 + 296j], 8, ARTERY), ([100 + 305j, 500 + 305j], 8, VEIN))]
    )
    assert sorted(segments["type"]) == ["artery", "vein"]


@pytest.mark.parametrize("gap", [3, 6, 12])
def test_calibre_holds_beside_a_neighbour(gap):
    (one, mask), (other, beside) = (
        draw(line(200) + 1j * at, 10, 20, side=300, noise=1) for at in (0, 10 + gap)
    )
    photograph = (one.astype(int) + other - 150).astype(np.uint8)
    for vessels in mask, mask | beside:
        found = measure(vessels, photograph=photograph, fov=np.ones_like(mask))
        assert found.summary["calibre_px"] == pytest.approx(10, rel=0.03)


def test_tortuosity_density_is_grisans_and_zero_for_a_single_bend():
    curve = wave(450, 20, 3)
    summary, _ = measure(mask := draw(curve, 6)[1], fov=np.ones_like(mask))
    excess, length = arc_over_chord(curve) - 1, 450 * arc_over_chord(curve)
    assert summary["tortuosity_density"] == pytest.approx(5 * excess / length * np.hypot(600, 600), rel=0.1)
    assert (
        measure(
            draw(100j * np.sin(line(300) / 300 * np.pi + np.pi / 2) + line(300), 6)[1], fov=np.ones_like(mask)
        ).summary["tortuosity_density"]
        < 0.01
    )


def test_a_wrong_disc_or_fovea_is_refused():
    mask = lines(([100 + 300j, 500 + 300j], 8, 1))
    for wrong in {"disc": (1, 2)}, {"disc": (1, 2, 0)}, {"fovea": (1, np.nan)}:
        with pytest.raises(ValueError, match=next(iter(wrong))):
            measure(mask, **wrong)
    for disc in np.ones((600, 600)), np.zeros((600, 600)), np.eye(5):
        with pytest.raises(ImageError, match="disc"):
            measure(mask, disc=disc)


def test_short_twigs_count_in_part():
    def count(length):
        twigs = [([x + 300j, x + 300j + length * 1j], 3, ARTERY) for x in range(150, 500, 35)]
        return measure(lines(([50 + 300j, 550 + 300j], 5, ARTERY), *twigs), disc=(40, 300, 40)).summary[
            "branch_points"
        ]

    assert 0 < count(14) < count(19) < count(30) == 10


def test_a_trunk_that_the_photograph_does_not_show_has_its_masks_width():
    tree = tree_of(0)
    widest = max(tree.trunks, key=lambda trunk: trunk.width * (abs(trunk.end - CENTRE) > 3.5 * RADIUS))
    hidden = widest.distances(np.arange(SIDE) + 1j * np.arange(SIDE)[:, None]) < 30
    names = ["crae_px", "crve_px"]
    summary = measured(tree, photograph=np.where(hidden, np.uint8(145), tree.photograph)).summary
    np.testing.assert_allclose(summary[names], measured(tree).summary[names], 0.02)


def test_a_branch_that_the_mask_leaves_loose_is_no_vessel_of_its_own():
    trunks = [(300 + 300j + np.array([30, 280]) * np.exp(1j * turn), 9, ARTERY) for turn in (0, 2, 4)]
    vein, branch = ([300 + 340j, 300 + 580j], 9, VEIN), ([400 + 286j, 520 + 200j], 7, ARTERY)
    summary, _ = measure(lines(*trunks, vein, branch), disc=(300, 300, 90))
    assert summary["zone_b_arteries"] == 3


def test_a_trunk_counts_as_little_wider_than_its_branches_imply():
    others = [(300 + 300j + np.array([30, 280]) * np.exp(1j * turn), 15, ARTERY) for turn in (2, 3, 4)]
    trunk, vein = ([330 + 300j, 430 + 300j], 15, ARTERY), ([320 + 270j, 480 + 90j], 9, VEIN)
    branches = [([430 + 300j, end], 7, ARTERY) for end in (580 + 220j, 580 + 380j)]
    _, segments = measure(lines(*others, trunk, *branches, vein), disc=(300, 300, 90))
    implied = 0.88 * np.sqrt(2) * segments["calibre_px"].min()
    assert sorted(segments["zone_b_calibre_px"].dropna()) == pytest.approx(
        [1.25 * implied, 17, 17, 17], rel=0.05
    )


def test_veins_do_not_widen_a_piece_of_their_fork_that_has_the_wrong_type():
    arteries = [(300 + 300j + np.array([30, 280]) * np.exp(1j * turn), 7, ARTERY) for turn in (2, 3, 4)]
    veins = [([330 + 300j, 415 + 300j, end], 11, VEIN) for end in (580 + 220j, 580 + 380j)]
    piece = [410 + 300j, 428 + 300j], 19, ARTERY
    _, segments = measure(lines(*arteries, *veins, piece), disc=(300, 300, 110))
    found = segments[segments["type"] == "artery"]
    assert found["zone_b_calibre_px"].max() <= 1.02 * found["calibre_px"].max()


def test_a_piece_that_hardly_leads_outward_is_no_trunk():
    arteries = [(300 + 300j + np.array([30, 280]) * np.exp(1j * turn), 7, ARTERY) for turn in (2, 3, 4)]
    vein, piece = ([300 + 270j, 300 + 20j], 9, VEIN), ([420 + 300j, 436 + 300j], 7, ARTERY)
    summary, _ = measure(lines(*arteries, vein, piece), disc=(300, 300, 110))
    assert summary["zone_b_arteries"] == 3
