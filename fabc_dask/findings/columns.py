"""Every column of the results, declared once. The tables, the pages and the manual follow from this."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Column(NamedTuple):
    name: str
    dtype: str  # As pandas names it.
    unit: str  # "D" is the diameter of the field of view.
    meaning: str
    heading: str = ""  # A page shows the numbers that have one,
    places: int = 0  # with so many decimal places.

    @property
    def title(self) -> str:
        return f"{self.heading} ({self.unit})" if self.unit else self.heading


def dtypes(*groups: Iterable[Column]) -> dict[str, str]:
    return {column.name: column.dtype for group in groups for column in group}


# Rises whenever a release changes the value of any column. A table never mixes two.
DEFINITIONS = 2

TEXT, NUMBER = "string", "float64"  # Counts too are floats, since only those can be empty in Zarr.

OUTCOME = (
    Column("source", TEXT, "", "The image's name"),
    Column("status", TEXT, "", "`ok` or `failed`"),
    Column("error", TEXT, "", "Why it failed"),
)
PATHS = (
    Column("mask", TEXT, "", "The mask's path inside the output folder. In Zarr, `mask_path`"),
    Column("probability", TEXT, "", "The same for the probability map. In Zarr, `probability_path`"),
)
PICTURES = (
    Column(
        "artery_vein",
        TEXT,
        "",
        "The path of the mask in colour: red for artery, blue for vein, green for a crossing",
    ),
    Column("disc", TEXT, "", "The path of a picture of the optic disc, white on black"),
)
LANDMARKS = (
    Column("disc_x", NUMBER, "px", "The disc's centre, right of the centre of the top left pixel"),
    Column("disc_y", NUMBER, "px", "The same, below it"),
    Column("fovea_x", NUMBER, "px", "The fovea, right of that centre"),
    Column("fovea_y", NUMBER, "px", "The same, below it"),
    Column("eye_side", TEXT, "", "`left` or `right`"),
    Column("centring", TEXT, "", "What the photograph is centred on: `disc`, `macula` or `other`"),
)
QUALITY = (
    Column("quality", TEXT, "", "`good`, `poor` or `ungradable`"),
    Column("quality_reasons", TEXT, "", "Why it is not `good`"),
    Column("quality_score", NUMBER, "", "Higher is better. Under 1 is poor, and under 0 ungradable"),
)
MEASURED = (
    Column(
        "vessel_density", NUMBER, "", "Vessel area over the area of the field of view", "Vessel density", 3
    ),
    Column(
        "fractal_dimension",
        NUMBER,
        "",
        "The box-counting slope of the skeleton. Boxes double from D/128 to D/8, and each count is the mean "
        "over all positions of the grid",
        "Fractal dimension",
        3,
    ),
    Column(
        "calibre_px",
        NUMBER,
        "px",
        "The mean width along all centrelines. An edge lies along the normal, where the green plane is "
        "halfway between the vessel and its background",
        "Calibre",
        2,
    ),
    Column("calibre_fov", NUMBER, "D", "`calibre_px` over D"),
    Column("calibre_um", NUMBER, "µm", "`calibre_px` times the pixel size, if that is known", "Calibre", 1),
    Column(
        "tortuosity",
        NUMBER,
        "",
        "Total arc over total chord of the segments: 1 for a line, π/2 for a semicircle",
        "Tortuosity",
        3,
    ),
    Column(
        "squared_curvature_px",
        NUMBER,
        "1/px²",
        "Mean squared curvature: 1/r² for a circle. A few kinks can decide it",
    ),
    Column(
        "curvature_fov",
        NUMBER,
        "1/D",
        "Each segment's root mean square curvature times D, averaged by length. It is steadier",
        "Curvature",
        1,
    ),
    Column("vessel_length_px", NUMBER, "px", "The length of all centrelines"),
    Column("vessel_length_fov", NUMBER, "D", "`vessel_length_px` over D", "Length", 1),
    Column("branch_points", NUMBER, "", "Junctions. A crossing counts as one", "Branch points"),
)
SIZES = (
    Column("height", "Int32", "px", "The photograph's height"),
    Column("width", "Int32", "px", "Its width"),
    Column("fov_diameter", NUMBER, "px", "D, the diameter of its field of view"),
    Column("digest", TEXT, "", "A hash of the decoded pixels"),
)
DUPLICATES = (Column("duplicate_of", TEXT, "", "The first row with the same pixels"),)
REVIEWED = (
    Column("decision", TEXT, "", "`accepted` or `rejected`"),
    Column("decision_reason", TEXT, "", "Why it was rejected"),
    Column("decision_note", TEXT, "", "The reviewer's note"),
    Column("corrected", TEXT, "", "What a person changed: any of `mask`, `artery_vein`, `disc` and `fovea`"),
    Column("reviewed_at", TEXT, "", "When the last of these was saved, in UTC"),
    Column("set_aside", TEXT, "", "Says that the photograph has changed since an earlier review"),
)

# In the order of the table, where a manifest's columns follow them.
COLUMNS = {
    each.name: each
    for each in (*OUTCOME, *PATHS, *PICTURES, *QUALITY, *LANDMARKS, *MEASURED, *SIZES, *DUPLICATES)
}

# Of the table of single vessel segments, after `source` and `segment`.
SEGMENT_COLUMNS = (
    Column("start_x", "<f4", "px", "Where the segment starts, right of the centre of the top left pixel"),
    Column("start_y", "<f4", "px", "The same, below it"),
    Column("end_x", "<f4", "px", "Where it ends, right of that centre"),
    Column("end_y", "<f4", "px", "The same, below it"),
    Column("length_px", "<f4", "px", "The length of its centreline"),
    Column("tortuosity", "<f4", "", "Its arc over its chord"),
    Column("squared_curvature_px", "<f4", "1/px²", "Its mean squared curvature"),
    Column("calibre_px", "<f4", "px", "Its mean width"),
    Column("calibre_um", "<f4", "µm", "`calibre_px` times the pixel size, if that is known"),
)
SEGMENT = np.dtype(list(dtypes(SEGMENT_COLUMNS).items()))
