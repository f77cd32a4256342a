"""Print every speed figure beside its target: `python -m benchmarks DATA`, on an otherwise idle machine."""

import argparse
import sys
import tempfile
from pathlib import Path

import cv2

from benchmarks import boosting, commands, page, scaling, traffic
from benchmarks.yardstick import yardstick

PARTS = ("unet", "features", "cascade", "start-up", "page", "boosting", "folds", "crossval", "memory")
PARTS += ("two-features", "two-cascade", "traffic")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds DRIVE and HRF")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--peer-fits", type=int, default=5, help="time only this many of LightGBM's 40 folds")
    parser.add_argument("--lwnet", nargs=2, type=Path, default=(), help="its two networks, as ONNX files")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    data, unit = arguments.data.resolve(), yardstick(arguments.data)
    print(f"One yardstick is {unit:.3f} s")
    missed = 0
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch, "drive.zarr")
        commands.fabc("ingest", data / "DRIVE", store)
        parts = {
            "unet": commands.unet(data, unit, arguments.lwnet),
            "features": commands.features(data, unit),
            "cascade": commands.cascade(data, unit),
            "start-up": commands.start_up(data, unit),
            "page": page.opening(),
            "boosting": boosting.one_model(store),
            "folds": boosting.forty_folds(store, arguments.peer_fits),
            "crossval": commands.leave_one_out(store, unit),
            "memory": commands.feature_memory(data),
            "two-features": scaling.features(data),
            "two-cascade": scaling.cascade_folds(store),
            "traffic": traffic.traffic(),
        }
        for part in arguments.only:
            for figure in parts[part]:
                print(figure, flush=True)
                missed += not figure.holds
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
