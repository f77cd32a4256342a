"""Write `written.tar.xz`: what release 0.1.0 (commit ec5d995) makes of drawn pictures.

Run it with a checkout of that commit as the working directory and on PYTHONPATH. Nothing in the archive
may be written by a later version.
"""

import os
import re
import shutil
import tarfile
from pathlib import Path

import cv2
import numpy as np

import fabc_dask
from tests.phantom import draw_eye, write_eyes

ROOT, TIME = Path("/tmp/fabc-released"), 1_700_000_000
SMALL = {"fov_diameter": 112, "samples": 3000}
CASCADE = {"patch_stages": 1, "filters": 16, "samples": 20_000, "views": 12}
MODELS = {
    "cascade": {**SMALL, **CASCADE, "trees": 3, "dense_trees": 3},
    "fabc": {**SMALL, "rounds": 8},
    "soares": {**SMALL, "scales": [2, 3], "vessel_gaussians": 2, "background_gaussians": 2},
    "sofka": SMALL,
    "bankhead": {"fov_diameter": 112, "share": 0.1, "min_object": 10},
    "nguyen": SMALL,
}
MANIFEST = """image,patient,age,duplicate_of,pixel_size_um
archive/north/a.jpg,p1,9,their own,40
archive/north/b.jpg,p1,9,,40
archive/south/c.jpg,p2,10,,
archive/south/copy-of-a.jpg,p3,71,a,
archive/south/empty.jpg,p4,55,,
"""


def save(name, pixels):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(name, pixels[..., ::-1] if pixels.ndim == 3 else pixels * np.uint8(255))


def draw():
    for seed, name in enumerate(["north/a", "north/b", "south/c"]):
        photograph, vessels, _ = draw_eye(seed, (300, 320))
        save(f"archive/{name}.jpg", photograph)
        save(f"drawn/{name}.png", vessels)
    shutil.copy("archive/north/a.jpg", "archive/south/copy-of-a.jpg")
    Path("archive/south/empty.jpg").touch()
    Path("archive/south/notes.txt").write_text("no image")
    Path("manifest.csv").write_text(MANIFEST)
    for seed in range(2):
        photograph, vessels, _ = draw_eye(seed, (40, 44))
        save(f"tiny/images/{seed}.png", photograph)
        save(f"tiny/labels/{seed}.png", vessels)
    Path("eyes").mkdir()
    write_eyes(Path("eyes"))
    for path in Path().rglob("*"):
        os.utime(path, (TIME, TIME))


def run_jobs():
    fabc_dask.segment_files("manifest.csv", "results", segments=True, probabilities=True)
    fabc_dask.draw_overlays("results", "archive/north/a.jpg")
    fabc_dask.segment_files("archive/north", "doubled")
    fabc_dask.segment_files(["archive/north", "archive/south"], "doubled")
    fabc_dask.measure_files("drawn/north", "measured", photographs="archive/north", segments=True)
    fabc_dask.ingest("eyes/eyes.csv", "eyes.zarr")
    fabc_dask.ingest("tiny", "featured.zarr")
    fabc_dask.store_features("featured.zarr")
    fabc_dask.crossval("eyes.zarr", method="fabc", folds=2, parameters=MODELS["fabc"], out="folds")
    grid, parameters = {"share": [0.08, 0.12]}, {"fov_diameter": 112}
    fabc_dask.search("eyes.zarr", method="bankhead", grid=grid, parameters=parameters, out="search")
    for method, parameters in MODELS.items():
        model = fabc_dask.train(
            "eyes.zarr", method=method, parameters=parameters, out=f"models/{method}.json"
        )
        save(f"masks/{method}.png", fabc_dask.segment("eyes/eye7.png", model=model)["mask"].values)
        save(
            f"masks/shipped-{method}.png",
            fabc_dask.segment("archive/north/a.jpg", model=method)["mask"].values,
        )


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=TIME, deep=False)


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name("written.tar.xz")
    ROOT.mkdir()
    os.chdir(ROOT)
    draw()
    run_jobs()
    for lease in Path().glob("*/fabc-job/leases/*"):  # A job's status names its machine.
        lease.write_text(re.sub(r'"(host|machine)": ".*"', r'"\1": "released"', lease.read_text()))
    with tarfile.open(archive, "w:xz") as tar:
        for name in sorted(os.listdir()):
            tar.add(name, filter=anonymous)
