"""The public sets that the networks learn from, under one folder, as docs/unet.md lays them out."""

import csv
import gzip
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fabc_dask.anatomy.retina import Retina
from fabc_dask.errors import FabcError
from fabc_dask.imaging.fov import find_fov, fov_diameter
from fabc_dask.imaging.scale import Scaled, Window

# Of uint8, which OpenCV's annotations do not keep track of.
Bytes = np.ndarray
Mask = NDArray[np.bool_]
Split = Literal["training", "test"]

# The sets that a table lists.
TABLES = {"idrid_centres": "IDRiD-centres/centres.csv", "deepdrid": "DeepDRiD/grades.csv"}


class Labelled(NamedTuple):
    """A photograph, its field of view, and (H, W, label) planes from 0 to 255."""

    photograph: Bytes
    fov: Mask
    labels: Bytes

    def at(self, diameter: float) -> Labelled:
        """With a field of view of this diameter."""
        return self.at_each([diameter])[0]

    def at_each(self, diameters: Iterable[float]) -> list[Labelled]:
        own = fov_diameter(self.fov)
        windows = [Window.around(self.fov, own, diameter) for diameter in diameters]
        return [
            Labelled(picture, fov, window.to_working(self.labels).reshape(*window.shape, -1))
            for picture, fov, window, _ in (Scaled.of(*self[:2], window, own) for window in windows)
        ]


def read(path: Path) -> Bytes:
    data = path.read_bytes()
    with Image.open(io.BytesIO(gzip.decompress(data) if path.suffix == ".gz" else data)) as picture:
        return np.array(picture.convert("RGB"))


def read_mask(path: Path) -> Mask:
    return np.asarray(read(path).max(axis=2) > 127)


def read_types(path: Path) -> list[Mask]:
    """Arteries and veins, from red and blue or from 1 and 2. Crossings are in neither."""
    red, green, blue = np.moveaxis(read(path), 2, 0)
    if red.max() <= 3:
        return [red == 1, red == 2]
    return [(red > 127) & (green < 128), (blue > 127) & (green < 128)]


def labelled(path: Path, *masks: Mask) -> Labelled:
    """Without masks, its one label is empty."""
    photograph = read(path)
    labels = np.dstack(masks or [np.zeros(photograph.shape[:2], bool)])
    return Labelled(photograph, find_fov(photograph), labels.view(np.uint8) * np.uint8(255))


def read_retina(path: Path) -> Retina:
    photograph = read(path)
    return Retina.of(photograph, find_fov(photograph))


def rows(table: Path, split: Split) -> list[tuple[Path, dict[str, str]]]:
    """The photographs of one split that a CSV file lists, each with its row."""
    with table.open(newline="") as file:
        return [(table.parent / row["image"], row) for row in csv.DictReader(file) if row["split"] == split]


def photographs(root: Path, name: str, split: Split) -> list[Path]:
    """The photographs of one split of a set, in order."""
    folder, pattern = {
        "drive": (f"DRIVE/{split}/images", "*.tif"),
        "chase": ("CHASE_DB1", "*.jpg"),
        "hrf": ("HRF/images", "*.[jJ][pP][gG]"),
        "gave": (f"GAVE/{split}/images", "*.jpg"),
        "idrid": (f"IDRiD-outlines/{split}/images", "*.jpg"),
        "drishti": (f"DRISHTI-GS/{split}/images", "*.jpg"),
        "stare": ("STARE/stare-images", "*.ppm*"),
        "aria": ("ARIA", "*_markups/*.tif"),
    }[name]
    paths = sorted((root / folder).glob(pattern))
    if not paths:
        raise FabcError(f"{root / folder} holds no photographs")
    if last := {"chase": 4, "hrf": 5}.get(name):
        numbers = (int(path.stem.removeprefix("Image_")[:2]) for path in paths)
        return [path for path, n in zip(paths, numbers, strict=True) if (n <= last) == (split == "training")]
    return paths


def label_path(root: Path, name: str, kind: str, photograph: Path) -> Path:
    """A photograph's label of one `kind`: vessels, fov, av, disc, exudates or haemorrhages."""
    stem, split = photograph.stem, photograph.parent.parent
    return {
        ("drive", "vessels"): split / "1st_manual" / f"{stem[:2]}_manual1.gif",
        ("drive", "av"): root / "DRIVE-AV" / split.name / "av" / f"{stem}.png",
        ("drive", "disc"): root / "DRIVE-AV" / split.name / "disc" / f"{stem}.png",
        ("chase", "vessels"): photograph.with_name(f"{stem}_1stHO.png"),
        ("chase", "av"): root / "CHASE-AV" / f"{stem}.png",
        ("hrf", "vessels"): root / "HRF" / "manual1" / f"{stem}.tif",
        ("hrf", "av"): root / "HRF-AV" / f"{stem}_AVmanual.png",
        ("drive", "fov"): split / "mask" / f"{stem}_mask.gif",
        ("hrf", "fov"): split / "mask" / f"{stem}_mask.tif",
        ("stare", "vessels"): split / "labels-ah" / photograph.name.replace(".ppm", ".ah.ppm"),
        ("aria", "vessels"): split / f"{photograph.parent.name[:-1]}_vessel" / f"{stem}_BDP.tif",
        ("gave", "vessels"): split / "av" / f"{stem}.png",
    }.get((name, kind), split / kind / f"{stem}.png")


class Sets(NamedTuple):
    """The training images under `root`, less every `hold_out`-th of each set if that is not 0."""

    root: Path
    hold_out: int = 0

    def kept(self, count: int) -> Mask:
        return np.arange(count) % self.hold_out != 0 if self.hold_out else np.ones(count, bool)

    def paths(self, name: str) -> list[Path]:
        if name in TABLES:
            return [path for path, _ in self.rows(TABLES[name])]
        paths = photographs(self.root, name, "training")
        return [path for path, kept in zip(paths, self.kept(len(paths)), strict=True) if kept]

    def rows(self, table: str) -> list[tuple[Path, dict[str, str]]]:
        """A patient's rows are kept or left out together."""
        listed = rows(self.root / table, "training")
        people, person = np.unique(
            [row.get("patient", row["image"]) for _, row in listed], return_inverse=True
        )
        return [entry for entry, kept in zip(listed, self.kept(len(people))[person], strict=True) if kept]

    def scored(self, name: str) -> list[Path]:
        """What a model of these images is scored on: those left out, or with none, the test split."""
        if self.hold_out:
            return sorted(set(Sets(self.root).paths(name)) - set(self.paths(name)))
        return photographs(self.root, name, "test")

    def scored_rows(self, table: str) -> list[tuple[Path, dict[str, str]]]:
        if self.hold_out:
            kept = dict(self.rows(table))
            return [entry for entry in Sets(self.root).rows(table) if entry[0] not in kept]
        return rows(self.root / table, "test")

    def with_types(self, name: str, path: Path) -> Labelled:
        """With labels of artery, vein, crossing and any vessel. CHASE_DB1's types are for testing only."""
        vessels = read_mask(label_path(self.root, name, "vessels", path))
        if name == "chase":
            return labelled(path, *[np.zeros_like(vessels)] * 3, vessels)
        artery, vein = read_types(label_path(self.root, name, "av", path))
        return labelled(path, artery, vein, vessels & ~artery & ~vein, vessels)

    def with_masks(self, name: str, *kinds: str) -> Iterator[Labelled]:
        for path in self.paths(name):
            yield labelled(path, *(read_mask(label_path(self.root, name, kind, path)) for kind in kinds))
