"""The mixture of sets and sizes that the networks for vessels and for their types learn from."""

from collections.abc import Mapping

import numpy as np

from fabc_dask.rebuild.data import Labelled, Sets
from fabc_dask.rebuild.fitting import Run, Schedule


class Recipe(Schedule):
    crop: int
    crops_per_photograph: int
    drawn_lesions: int
    # For each set, its share of the examples, and the diameters at which it is shown.
    shares: dict[str, float]
    diameters: dict[str, tuple[int, ...]]

    def eyes(self, sets: Sets, run: Run) -> dict[str, list[Labelled]]:
        """Each photograph at each of its set's diameters, labelled as by `Sets.with_types`."""

        def sized(name: str) -> list[Labelled]:
            labelled = (sets.with_types(name, path) for path in sets.paths(name))
            return [copy for eye in labelled for copy in eye.at_each(self.diameters[name])]

        return dict(zip(self.shares, run.map(sized, self.shares), strict=True))

    def choose(self, eyes: Mapping[str, list[Labelled]], rng: np.random.Generator) -> tuple[str, Labelled]:
        name = str(rng.choice(list(self.shares), p=list(self.shares.values())))
        return name, eyes[name][rng.integers(len(eyes[name]))]
