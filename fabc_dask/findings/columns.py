"""Every column of the results, declared once. The tables, the pages and the manual follow from this."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Column(NamedTuple):
    name: str
    dtype: str  # As pandas names it.
    unit: str  # "D" is the diameter of the field of view, and "DF" the distance from disc to fovea.
    meaning: str
    heading: str = ""  # A page shows the numbers that have one,
    places: int = 0  # with so many decimal places.

    @property
    def title(self) -> str:
        return f"{self.heading} ({self.unit})" if self.unit else self.heading


def dtypes(*groups: Iterable[Column]) -> dict[str, str]:
    return {column.name: column.dtype for group in groups for column in group}


# Rises whenever a release changes the value of any column. A table never mixes two.
DEFINITIONS = 3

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


def _twins(stem: str, meaning: str, heading: str = "", *, relative: bool = True) -> tuple[Column, ...]:
    """A length in pixels, in microns, and in distances from disc to fovea."""
    return (
        Column(f"{stem}_px", NUMBER, "px", meaning, heading, 1),
        Column(f"{stem}_um", NUMBER, "µm", "The same in [microns](#units)"),
        Column(f"{stem}_df", NUMBER, "DF", "The same over `disc_fovea_px`"),
    )[: 2 + relative]


EQUIVALENTS = (
    *_twins("crae", "The central retinal artery equivalent, from the six widest arteries in zone B", "CRAE"),
    *_twins("crve", "The central retinal vein equivalent, from the six widest veins in zone B", "CRVE"),
    Column("avr", NUMBER, "", "CRAE over CRVE", "AVR", 3),
    Column("zone_b_arteries", NUMBER, "", "How many arteries were used"),
    Column("zone_b_veins", NUMBER, "", "How many veins were used"),
    Column("zone_b_in_view", NUMBER, "", "The share of zone B that is in view"),
    Column("zone_b_reason", TEXT, "", "Why CRAE, CRVE or AVR is empty"),
    *_twins("crae_c", "CRAE in zone C", relative=False),
    *_twins("crve_c", "CRVE in zone C", relative=False),
    Column("avr_c", NUMBER, "", "AVR in zone C"),
    Column("zone_c_in_view", NUMBER, "", "The share of zone C that is in view"),
    Column("zone_c_reason", TEXT, "", "Why a value of zone C is empty"),
)
EYE = (
    *_twins("disc_diameter", "The diameter of a circle with the disc's area"),
    *_twins("disc_fovea", "DF, the distance from the disc's centre to the fovea", relative=False),
    Column(
        "arcade_angle",
        NUMBER,
        "°",
        "The angle at the disc between the widest vessel above the fovea and the widest below it. Each "
        "side's is the median over circles from 0.5 to 0.9 DF around the disc",
    ),
)
WHOLE_FIELD = (
    Column(
        "vessel_density",
        NUMBER,
        "",
        "The centrelines' length times their measured width, over the area of the field of view. "
        "[The thinnest vessels](#doubtful-twigs) fade out",
        "Vessel density",
        3,
    ),
    Column(
        "fractal_dimension",
        NUMBER,
        "",
        "The box-counting slope of the centrelines. Boxes double from D/64 to D/4, and each count is the "
        "mean over all positions of the grid. The thinnest vessels fade out",
        "Fractal dimension",
        3,
    ),
    Column("calibre_px", NUMBER, "px", "The mean width along all centrelines", "Calibre", 2),
    Column("calibre_fov", NUMBER, "D", "The same over D"),
    Column("calibre_um", NUMBER, "µm", "The same in [microns](#units)", "Calibre", 1),
    Column("calibre_df", NUMBER, "DF", "The same over `disc_fovea_px`"),
    Column(
        "tortuosity",
        NUMBER,
        "",
        "The median arc over chord of stretches of D/10 along all segments. If no vessels meet, as in the "
        "trace of a single one, they are taken whole: 1 for a line, π/2 for a semicircle",
        "Tortuosity",
        4,
    ),
    Column(
        "tortuosity_density",
        NUMBER,
        "1/D",
        "Each segment's (n - 1)/n · Σ(arc/chord - 1) over its n turns, over its length. The roots are "
        "averaged by length, and the mean is squared",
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
    Column("vessel_length_fov", NUMBER, "D", "The same over D", "Length", 1),
    Column(
        "branch_points",
        NUMBER,
        "",
        "Branchings outside the disc, also of twigs that the mask leaves short. Doubtful ones count in part",
        "Branch points",
    ),
    Column("crossings", NUMBER, "", "Crossings outside the disc"),
    Column("branching_angle", NUMBER, "°", "The median angle between the two daughters of a branching"),
)
BY_TYPE = tuple(
    column
    for one, many in (("artery", "arteries"), ("vein", "veins"))
    for column in (
        Column(f"{one}_density", NUMBER, "", f"`vessel_density` of the {many}"),
        *_twins(f"{one}_calibre", f"`calibre_px` of the {many}", relative=False),
        Column(f"{one}_fractal_dimension", NUMBER, "", f"`fractal_dimension` of the {many}"),
        Column(f"{one}_tortuosity", NUMBER, "", f"`tortuosity` of the {many}"),
    )
)
SCALE = (Column("microns_reason", TEXT, "", "Why a pixel size was given and not used"),)
MEASURED = (*WHOLE_FIELD, *EQUIVALENTS, *BY_TYPE, *EYE, *SCALE)
# These are fixed to the eye. The others follow what the photograph is centred on.
ANCHORED = frozenset(dtypes(EQUIVALENTS, EYE))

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
    Column("calibre_px", "<f4", "px", "Its median width"),
    Column("calibre_um", "<f4", "µm", "The same in [microns](#units)"),
    Column("tortuosity_density", "<f4", "1/D", "Its tortuosity density"),
    Column("type", "<U6", "", "`artery` or `vein`, if that is known"),
    Column("parent", "<i4", "", "The segment that it grows from, or -1"),
    Column("start_node", "<i4", "", "The number of the node at its start. Sisters share it"),
    Column("end_node", "<i4", "", "The same at its end"),
    Column("branching_angle", "<f4", "°", "The angle between its daughters, if it has two"),
    Column("disc_distance", "<f4", "disc radii", "From the disc's centre to its start"),
    Column("zone_b", "?", "", "Whether it is one of the vessels of `crae_px` or `crve_px`"),
    Column("zone_c", "?", "", "The same for zone C"),
    Column("zone_b_calibre_px", "<f4", "px", "If it is, the width that was used"),
)
SEGMENT = np.dtype(list(dtypes(SEGMENT_COLUMNS).items()))
NODE = np.dtype([("x", "<f4"), ("y", "<f4"), ("kind", "<U9")])


class Detail(NamedTuple):
    """A row of the second table, for each photograph."""

    measure: str
    vessels: str
    region: str


_ANYWHERE = (
    Column("density", NUMBER, "", "As `vessel_density`, but thin vessels fade out only in `field`"),
    Column("calibre_px", NUMBER, "px", "As `calibre_px`"),
    Column("calibre_df", NUMBER, "DF", "As `calibre_df`"),
    Column("length_df", NUMBER, "DF", "The length of the centrelines"),
)
_WINDING = (
    Column("tortuosity", NUMBER, "", "As `tortuosity`"),
    Column("curvature_fov", NUMBER, "1/D", "As `curvature_fov`"),
    Column("curvature_df", NUMBER, "1/DF", "The same in another unit"),
    Column("tortuosity_density", NUMBER, "1/D", "As `tortuosity_density`"),
    Column("tortuosity_density_df", NUMBER, "1/DF", "The same in another unit"),
)
_IN_THE_FIELD = tuple(
    Column(name, NUMBER, COLUMNS[name].unit, f"As `{name}`")
    for name in ("fractal_dimension", "branch_points", "branching_angle", "arcade_angle")
)
_IN_VIEW = Column("in_view", NUMBER, "", "The share of the region that is in view")
_TRUNKS = Column("trunks", NUMBER, "", "How many vessels were used for CRAE or CRVE")
DETAIL_MEASURES = (*_ANYWHERE, *_WINDING, *_IN_THE_FIELD, _IN_VIEW, _TRUNKS)

_VESSELS = ("all", "artery", "vein")
_REGIONS = ("zone_b", "zone_c", "macula", "superior_temporal", "inferior_temporal")
DETAILS = tuple(
    Detail(measure.name, each, region)
    for measures, vessels, regions in (
        (_ANYWHERE + _WINDING + _IN_THE_FIELD, _VESSELS, ["field"]),
        ([_IN_VIEW], _VESSELS[:1], _REGIONS),
        (_ANYWHERE, _VESSELS, _REGIONS),
        (_WINDING, _VESSELS, ["zone_c"]),
        ([_TRUNKS], _VESSELS[1:], _REGIONS[:2]),
    )
    for region in regions
    for each in vessels
    for measure in measures
)
