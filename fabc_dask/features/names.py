"""The names of FABC's 41 features, by family, in the order of the paper."""

import math

SCALES = (math.sqrt(2), 2.0, math.sqrt(8), 4.0)

JET_NAMES = {
    sigma: tuple(f"{plane}_{sigma:.1f}" for plane in ("L", "Lx", "Ly", "Lxx", "Lxy", "Lyy"))
    for sigma in SCALES
}
STRENGTH_NAMES = ("frangi_norm", "lindeberg_m", "lindeberg_n", "lindeberg_a")
SURFACE_NAMES = (
    "curvature_max",
    "curvature_min",
    "curvature_mean",
    "direction_max_x",
    "direction_max_y",
    "direction_min_x",
    "direction_min_y",
    "rms_gradient",
)

FEATURE_NAMES = (
    *(name for names in JET_NAMES.values() for name in names),
    "matched_filter",
    "frangi_vesselness",
    *STRENGTH_NAMES,
    "staal_ridge",
    "gabor",
    *SURFACE_NAMES,
    "intensity",
)
