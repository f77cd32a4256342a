"""Score many settings of a method on one photograph, making each response once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabc_dask.imaging.fov import fov_diameter
from fabc_dask.methods.model import rescale
from fabc_dask.methods.protocol import Mask, Method, Parameters
from fabc_dask.methods.tiles import score_by_tile
from fabc_dask.tuning.sharing import count_each, finishing_parameters, prepare_each

FIGURES = ("accuracy", "sensitivity", "specificity", "dice", "kappa", "mcc")


class Family(NamedTuple):
    """Points of a grid that share a score: the method that makes it, their positions and their parameters."""

    method: Method
    positions: list[int]
    variants: list[Parameters]


def grouped[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def families(points: Sequence[Method]) -> list[Family]:
    def scoring_parameters(position: int) -> Hashable:
        point = points[position]
        return tuple(value for name, value in point.parameters if name not in finishing_parameters(point))

    return [
        Family(
            # One that learns its threshold serves those that are given theirs, but not the reverse.
            max((points[i] for i in positions), key=lambda point: point.parameters.threshold is None),
            positions,
            [points[i].parameters for i in positions],
        )
        for positions in grouped(range(len(points)), scoring_parameters)
    ]


def sweep(
    fitted: Sequence[Family], photograph: NDArray[np.uint8], fov: Mask, truth: Mask
) -> NDArray[np.float64]:
    """(position, figure): the `FIGURES` that each point would get if it segmented the photograph alone."""
    figures = np.empty((sum(len(family.positions) for family in fitted), len(FIGURES)))
    diameter = fov_diameter(fov)
    for alike in grouped(fitted, lambda family: family.method.parameters.working_diameter(diameter)):
        scaled, scaled_fov, window, _ = rescale(photograph, fov, alike[0].method.parameters)
        each_prepared = prepare_each([family.method for family in alike], scaled, scaled_fov, diameter)
        inside, vessels = (np.ascontiguousarray(window.crop(mask)) for mask in (fov, truth))
        for family, prepared in zip(alike, each_prepared, strict=True):
            score = window.to_photograph(score_by_tile(family.method, prepared))
            counts = count_each(family.method, family.variants, score, inside, vessels)
            for position, confusion in zip(family.positions, counts, strict=True):
                named = confusion.figures()
                figures[position] = [named[name] for name in FIGURES]
    return figures
