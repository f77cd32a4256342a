"""The work that the points of a grid can share. A method that is not named here shares only its score."""

import copy
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fabc_dask.methods.classic.bankhead import Bankhead, BankheadParameters, Finisher
from fabc_dask.methods.classic.inverted import FilterBankMethod
from fabc_dask.methods.classic.soares import Soares
from fabc_dask.methods.protocol import Floats, Mask, Method, Prepared, Training
from fabc_dask.scoring.overlap import Confusion


def finishing_parameters(method: Method) -> set[str]:
    """Those that only `finish` reads, so that all their values are tried on one score."""
    return {"share", "min_object", "min_hole"} if isinstance(method, Bankhead) else {"threshold"}


def fit_each(methods: Sequence[Any], training: Training) -> Iterator[Sequence[Method]]:
    """What `fit` gives for each of `methods`, which have one working scale and one seed."""
    if isinstance(methods[0], Soares):
        return Soares.fit_each(methods, training)
    return (list(method.fit(training)) for method in methods)


def prepare_each(
    methods: Sequence[Any], photograph: NDArray[np.uint8], fov: Mask, own_diameter: float
) -> Iterator[Prepared]:
    """What `prepare` gives for each of `methods`."""
    if isinstance(methods[0], FilterBankMethod):
        return methods[0].prepare_each(methods, photograph, fov)
    return (method.prepare(photograph, fov, own_diameter) for method in methods)


def count_each(
    method: Method, variants: Sequence[Any], score: Floats, fov: Mask, truth: Mask
) -> Iterator[Confusion]:
    """The errors of `finish` under each of `variants`, which differ only in finishing parameters."""
    if isinstance(method, Bankhead):
        yield from _count_objects(variants, score, fov, truth)
        return
    for parameters in variants:
        variant = copy.copy(method)
        variant.parameters = parameters
        if parameters.threshold is not None:
            variant.threshold = parameters.threshold
        yield Confusion.between(variant.finish(score, fov), truth, fov)


def _count_objects(
    variants: Sequence[BankheadParameters], score: Floats, fov: Mask, truth: Mask
) -> Iterator[Confusion]:
    """Objects are labelled once for each share. Their areas and hits then serve every size limit."""
    finisher = Finisher(score, fov, variants[0].fov_diameter)
    vessels, inside = np.flatnonzero(truth & fov), int(np.count_nonzero(fov))

    @cache
    def areas_and_hits(share: float) -> tuple[np.ndarray, np.ndarray]:
        _, objects, areas = finisher.objects(share)
        return areas[1:], np.bincount(objects.ravel().take(vessels), minlength=len(areas))[1:]

    for parameters in variants:
        if parameters.min_hole:
            yield Confusion.between(finisher.mask(parameters), truth, fov)
            continue
        areas, hits = areas_and_hits(parameters.share)
        kept = areas >= parameters.min_object * finisher.pixel_area
        found, both = int(areas @ kept), int(hits @ kept)
        yield Confusion(both, found - both, len(vessels) - both, inside - found - len(vessels) + both)
