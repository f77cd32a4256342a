"""Which photographs are of one person, within a data set and between a model's training and a data set."""

import hashlib
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


def number_subjects(subjects: Sequence[str], digests: Sequence[str]) -> NDArray[np.intp]:
    """Each image's subject, from 0 in order of appearance.

    An image with no subject stands alone, but copies of one photograph always stay together.
    """
    from scipy.cluster.hierarchy import DisjointSet  # Too slow for every loading of a model.

    related = DisjointSet(range(len(subjects)))
    for keys in (subjects, digests):
        first: dict[str, int] = {}
        for position, key in enumerate(keys):
            if key:
                related.merge(position, first.setdefault(key, position))
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(related[i], len(numbers)) for i in range(len(subjects))], np.intp)


class Cohort(NamedTuple):
    """What a model keeps of its subjects in one data set: hashes of their names and of all their pixels."""

    origin: str
    subjects: Sequence[str]
    photographs: Sequence[str]


class Roster:
    """The subject and the digest of every image in a data set, labelled or not.

    A subject's name counts only within its data set. Two are the same if they share their `origin`, as
    the parts of one store do, or a photograph of one of the subjects.
    """

    def __init__(self, origin: str, subjects: Sequence[str], digests: Sequence[str]) -> None:
        self._origin, self._subjects, self._digests = origin, subjects, digests

    @cached_property
    def _numbers(self) -> NDArray[np.intp]:
        return number_subjects(self._subjects, self._digests)

    def cohort(self, places: Sequence[int]) -> Cohort:
        """The subjects of the images at `places`."""
        members = np.flatnonzero(np.isin(self._numbers, self._numbers[list(places)])).tolist()
        hashes = {_hashed(self._origin, self._subjects[i]) for i in members if self._subjects[i]}
        return Cohort(self._origin, sorted(hashes), sorted({self._digests[i] for i in members}))

    def recognise(self, digests: Collection[str], cohorts: Sequence[Cohort]) -> NDArray[np.bool_]:
        """For each image, whether its subject is in `cohorts`, or has a photograph among `digests`."""
        known = set(digests).union(*(cohort.photographs for cohort in cohorts))
        seen = np.array([digest in known for digest in self._digests])
        for cohort in cohorts:
            if cohort.origin == self._origin or not set(cohort.photographs).isdisjoint(self._digests):
                hashes = set(cohort.subjects)
                seen |= [_hashed(cohort.origin, subject) in hashes for subject in self._subjects]
        return np.isin(self._numbers, self._numbers[seen])


def _hashed(origin: str, subject: str) -> str:
    return hashlib.sha256(f"{origin} {subject}".encode(errors="replace")).hexdigest()[:16]
