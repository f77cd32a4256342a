"""What a photograph shows, by the networks' account or a person's. All measurements follow from this."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabc_dask.anatomy.artery_vein import type_vessels
from fabc_dask.anatomy.disc import Disc, outline_disc
from fabc_dask.anatomy.landmarks import find_landmarks
from fabc_dask.anatomy.retina import Point, Retina


class Anatomy(NamedTuple):
    """In the photograph's own pixels. What is out of view, or unsure, is None."""

    vessels: NDArray[np.bool_]
    types: NDArray[np.uint8] | None = None  # `ARTERY`, `VEIN` or `CROSSING`, and 0 off the vessels.
    disc: Disc | None = None
    fovea: Point | None = None
    side: str | None = None
    centring: str | None = None
    near_disc: Point | None = None  # Its centre, for a disc that cannot be outlined.

    def columns(self) -> dict[str, Any]:
        """Those of the `LANDMARKS` that are known."""
        values: dict[str, Any] = {"eye_side": self.side, "centring": self.centring}
        for name, point in ("disc", self.disc.centre if self.disc else self.near_disc), ("fovea", self.fovea):
            if point:
                values |= {f"{name}_x": round(float(point.x), 2), f"{name}_y": round(float(point.y), 2)}
        return {name: value for name, value in values.items() if value is not None}

    def planes(self) -> dict[str, np.ndarray]:
        """Those of the `PICTURES` that there are."""
        disc = self.disc.mask(self.vessels.shape) if self.disc else None
        planes = {"artery_vein": self.types, "disc": disc}
        return {name: plane for name, plane in planes.items() if plane is not None}


def read_anatomy(
    retina: Retina, vessels: NDArray[np.bool_], types: NDArray[np.uint8] | None = None
) -> Anatomy:
    """The anatomy around anyone's mask of `vessels`. Given `types` are taken as they are."""
    marks = find_landmarks(retina)
    disc = outline_disc(retina, marks.disc)
    types = type_vessels(retina, vessels, disc) if types is None else types
    return Anatomy(vessels, types, disc, marks.fovea, marks.side, marks.centring, marks.disc)
