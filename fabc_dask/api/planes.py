"""The (y, x) variables that `segment` returns, and their types."""

VESSEL_PLANES = {"mask": "bool", "probability": "float32", "fov": "bool"}
ANATOMY_PLANES = {"artery_vein": "uint8", "disc": "bool"}


def planes_of(measurements: bool) -> dict[str, str]:
    return VESSEL_PLANES | ANATOMY_PLANES if measurements else VESSEL_PLANES
