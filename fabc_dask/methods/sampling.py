"""Choose training pixels."""

from dataclasses import dataclass

import numpy as np

from fabc_dask.methods.protocol import Draw, Floats, Mask

# Enough to place 255 quantiles.
UNLABELLED_SAMPLES = 50_000


@dataclass(frozen=True)
class InProportion:
    """Share `total` samples equally among `images`, each in its own proportion of vessel to background."""

    total: int
    images: int

    def __call__(self, position: int, fov: Mask, vessels: Floats, rng: np.random.Generator) -> Draw:
        inside = np.flatnonzero(fov)
        # Drawn first, so that the labels cannot have moved the generator.
        unlabelled = rng.choice(inside, -(-UNLABELLED_SAMPLES // self.images))
        count = min(self.total // self.images + (position < self.total % self.images), len(inside))
        is_vessel = vessels.ravel()[inside] >= 0.5
        positives = round(count * float(is_vessel.mean()))
        classes = ((inside[~is_vessel], count - positives), (inside[is_vessel], positives))
        pixels = np.concatenate([np.sort(rng.choice(pool, size, replace=False)) for pool, size in classes])
        return Draw(pixels, np.arange(count) >= count - positives, unlabelled)
