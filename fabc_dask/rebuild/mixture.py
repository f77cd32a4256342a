"""The mixture of sets and sizes that the networks for vessels and for their types learn from."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from fabc_dask.methods.unet.styles import OUTPUTS
from fabc_dask.rebuild.data import Labelled, Sets, labelled
from fabc_dask.rebuild.fitting import Run, Schedule


class Recipe(Schedule):
    crop: int
    crops_per_photograph: int
    drawn_lesions: int
    # The recipe of a wider network, which labels the sets that observers did not.
    teacher: str | None = None
    # For each set, its share of the examples, and the diameters at which it is shown.
    shares: dict[str, float]
    diameters: dict[str, tuple[int, ...]]

    def eyes(
        self, sets: Sets, run: Run, relabel: Callable[[str, Labelled], list[Labelled]]
    ) -> dict[str, list[Labelled]]:
        """By set, what `relabel` makes of its photographs.

        It gets one that observers labelled at each diameter, as from `Sets.with_types`, and any other at one.
        """

        def copies(entry: tuple[str, int, Path]) -> list[Labelled]:
            name, position, path = entry
            diameters = self.diameters[name]
            if name in OUTPUTS:
                sized = sets.with_types(name, path).at_each(diameters)
            else:
                sized = [labelled(path).at(diameters[position % len(diameters)])]
            return [copy for eye in sized for copy in relabel(name, eye)]

        entries = [(name, *each) for name in self.shares for each in enumerate(sets.paths(name))]
        eyes: dict[str, list[Labelled]] = {name: [] for name in self.shares}
        for (name, *_), each in zip(entries, run.map(copies, entries), strict=True):
            eyes[name] += each
        return eyes

    def choose(self, eyes: Mapping[str, list[Labelled]], rng: np.random.Generator) -> tuple[str, Labelled]:
        name = str(rng.choice(list(self.shares), p=list(self.shares.values())))
        return name, eyes[name][rng.integers(len(eyes[name]))]
