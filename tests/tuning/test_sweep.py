import numpy as np
import pytest

from fabc_dask import FabcError, load_model
from fabc_dask.methods.classic import bankhead, soares
from fabc_dask.methods.model import Model
from fabc_dask.scoring.overlap import Confusion
from fabc_dask.tuning.grid import expand_grid
from fabc_dask.tuning.sweep import FIGURES, families, sweep
from tests.phantom import draw_eye


def alone(method, photograph, fov, truth):
    figures = Confusion.between(Model(method).segment(photograph, fov).mask, truth, fov).figures()
    return [figures[name] for name in FIGURES]


@pytest.mark.parametrize(
    ("method", "grid"),
    [
        (
            "bankhead",
            {"levels": [[1], [1, 3]], "share": [0.1, 0.3], "min_object": [0, 6], "min_hole": [0, 4]},
        ),
        ("nguyen", {"window": [5, 10], "step": [2, "2 lines"], "threshold": [0.5, 1.5]}),
    ],
)
def test_a_sweep_gives_each_point_what_it_gets_alone(method, grid):
    photograph, truth, fov = draw_eye()
    points = expand_grid(method, {**grid, "fov_diameter": ["native", 80]}, {})
    expected = [alone(point, photograph, fov, truth) for point in points]
    np.testing.assert_array_equal(sweep(families(points), photograph, fov, truth), expected)
    assert len(np.unique(expected, axis=0)) > len(points) / 2


def test_a_learned_threshold_and_given_ones_share_a_score():
    photograph, truth, fov = draw_eye()
    learned = load_model("sofka").fitted.learned()
    points = expand_grid("sofka", {"threshold": [2.0, None, -2.0]}, {"fov_diameter": None})
    [family] = families(points)
    family = family._replace(method=type(family.method)(family.method.parameters, learned))
    expected = [alone(type(point)(point.parameters, learned), photograph, fov, truth) for point in points]
    np.testing.assert_array_equal(sweep([family], photograph, fov, truth), expected)


@pytest.mark.parametrize(
    ("module", "response", "name", "calls"),
    [(bankhead, "wavelet_levels", "levels", 1), (soares, "wavelet_modulus", "scales", 4)],
)
def test_subsets_of_levels_share_their_responses(module, response, name, calls, monkeypatch):
    made, real = [], getattr(module, response)
    monkeypatch.setattr(module, response, lambda *args: made.append(args) or real(*args))
    points = expand_grid(module.__name__.split(".")[-1], {name: {"subsets_of": [2, 3, 4, 5], "up_to": 2}}, {})
    photograph, _, fov = draw_eye()
    together = list(points[0].prepare_each(points, photograph, fov))
    assert (len(together), len(made)) == (10, calls)
    np.testing.assert_array_equal(together[-1].planes, points[-1].prepare(photograph, fov, 112).planes)


def test_a_range_includes_both_ends_and_repeated_points_count_once():
    grid = {"share": {"from": 0.08, "to": 0.16, "step": 0.02}, "levels": [[2, 3], [3, 2]]}
    assert [point.parameters.share for point in expand_grid("bankhead", grid, {})] == [
        0.08,
        0.1,
        0.12,
        0.14,
        0.16,
    ]


@pytest.mark.parametrize(
    ("grid", "cause"),
    [
        ({}, "empty"),
        ({"share": 0.1}, "share is 0.1, but must be a list"),
        ({"share": {"from": 0.1, "to": 0.2, "step": 0}}, "must be a list"),
        ({"share": {"from": 0.1, "upto": 0.2}}, "must be a list"),
        ({"share": {"from": 0.2, "to": 0.1, "step": 0.05}}, "no values"),
        ({"shares": [0.1]}, "shares is not a known setting"),
        ({"min_hole": [1]}, "both in the grid and fixed"),
        ({"levels": {"subsets_of": {"from": 1, "to": 10**9}, "up_to": 50}}, "more than 100,000 points"),
    ],
)
def test_a_bad_grid_is_refused_with_its_cause(grid, cause):
    with pytest.raises(FabcError, match=cause):
        expand_grid("bankhead", grid, {"min_hole": 0})
