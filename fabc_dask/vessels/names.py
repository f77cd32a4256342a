"""What is measured, for a photograph and for a segment."""

import numpy as np

# Those that end in `_fov` have the field of view's diameter as their unit of length.
MEASUREMENTS = (
    "vessel_density",
    "fractal_dimension",
    "calibre_px",
    "calibre_fov",
    "calibre_um",
    "tortuosity",
    "squared_curvature_px",
    "curvature_fov",
    "vessel_length_px",
    "vessel_length_fov",
    "branch_points",
)
SEGMENT = np.dtype(
    [
        (name, "<f4")
        for name in (
            *("start_x", "start_y", "end_x", "end_y"),
            *("length_px", "tortuosity", "squared_curvature_px", "calibre_px", "calibre_um"),
        )
    ]
)
GRADES = GOOD, POOR, UNGRADABLE = "good", "poor", "ungradable"
