"""Print the accuracy of the networks on the test splits: `python -m benchmarks.networks DATA`.

With `--hold-out N`, it scores the training images that `python -m fabc_dask.rebuild --hold-out N` left out,
and `--weights` names the folder that it wrote. An empty answer counts as wrong.
"""

import argparse
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from skimage import data as pictures

from benchmarks import degradations
from benchmarks.table import Figure
from fabc_dask.anatomy import shipped
from fabc_dask.anatomy.artery_vein import type_vessels
from fabc_dask.anatomy.disc import Disc, outline_disc
from fabc_dask.anatomy.landmarks import find_landmarks
from fabc_dask.anatomy.quality import GOOD, GRADES, NOT_FUNDUS, Judge
from fabc_dask.anatomy.retina import Retina
from fabc_dask.imaging.fov import find_fov, fov_diameter
from fabc_dask.imaging.pixels import as_photograph
from fabc_dask.imaging.vessel_types import ARTERY, VEIN
from fabc_dask.methods.model import Model
from fabc_dask.methods.unet.method import in_style
from fabc_dask.networks.unet import UNet
from fabc_dask.rebuild.data import TABLES, Sets, label_path, read, read_mask, read_retina, read_types
from fabc_dask.scoring.overlap import Confusion
from fabc_dask.scoring.roc import roc
from fabc_dask.store.models import load_model

PARTS = ("vessels", "types", "discs", "landmarks", "quality", "spoilt")
OTHER_THINGS = (
    "chelsea",
    "page",
    "text",
    "gravel",
    "logo",
    "colorwheel",
    "checkerboard",
    "shepp_logan_phantom",
)


def percent(work: str, shares: list, at_least: float = 0, at_most: float = math.inf) -> Figure:
    return Figure(work, 100 * float(np.mean(shares)), "%", at_least, at_most, f"{len(shares)} images")


def pooled_dice(work: str, counts: list[Confusion], at_least: float = 0) -> Figure:
    dice = Confusion(*np.sum(counts, axis=0).tolist()).figures()["dice"]
    return Figure(work, 100 * dice, "% Dice", at_least, detail=f"{len(counts)} images")


class Scorer:
    def __init__(self, sets: Sets, folder: Path | None) -> None:
        self.sets, self.root, self.model = sets, sets.root, load_model("unet")
        weights = {name: shipped.weights(name) for name in shipped.NETWORKS}
        weights |= {path.stem: dict(np.load(path)) for path in (folder.glob("*.npz") if folder else ())}
        if "vessels" in weights:
            self.model.fitted.network = UNet(weights.pop("vessels"))
        self.judge = Judge(weights.pop("quality"))
        self.networks = {name: UNet(arrays) for name, arrays in weights.items()}

    def names(self, *names: str) -> list[str]:
        """STARE and ARIA have no training images to hold out."""
        return [name for name in names if not (self.sets.hold_out and name in ("stare", "aria"))]

    def outlined(self, name: str) -> list[Path]:
        """Some copies of HRF lack a few labels."""
        return [
            path for path in self.sets.scored(name) if label_path(self.root, name, "vessels", path).exists()
        ]

    def counts(self, model: Model, name: str, path: Path) -> Confusion:
        found = model.segment(read(path))
        fov = read_mask(label_path(self.root, name, "fov", path)) if name in ("drive", "hrf") else found.fov
        return Confusion.between(found.mask, read_mask(label_path(self.root, name, "vessels", path)), fov)

    def vessels(self) -> Iterator[Figure]:
        for name, target in {"drive": 82.5, "chase": 82, "hrf": 81.5}.items():
            model = in_style(self.model, name)
            counts = {path: self.counts(model, name, path) for path in self.outlined(name)}
            yield pooled_dice(f"{name}, own style", list(counts.values()), target * (name != "hrf"))
            if name == "hrf":
                some = [count for path, count in counts.items() if int(path.stem[:2]) <= 10]
                yield pooled_dice("hrf up to 10, own style", some, target)
        for name in self.names("drive", "chase", "hrf", "gave", "stare", "aria"):
            every = [self.counts(self.model, name, path) for path in self.outlined(name)]
            yield pooled_dice(f"{name}, default style", every, 83.5 * (name == "stare"))
            if name == "aria":
                yield pooled_dice("every seventh of aria, default style", every[::7], 70)

    def disc(self, retina: Retina) -> Disc | None:
        near = find_landmarks(retina, self.networks["landmarks"]).disc
        return outline_disc(retina, near, self.networks["disc"])

    def types(self) -> Iterator[Figure]:
        for name, target in {"drive": 96, "hrf": 98.2, "gave": 97.5, "chase": 92}.items():
            paths, shares = self.sets.scored(name), {}
            if name == "chase":  # No network has seen its types, so all of them are for testing.
                if self.sets.hold_out:
                    continue
                paths = self.sets.paths(name) + paths
            for path in paths:
                found = self.model.segment(photograph := read(path))
                retina = Retina.of(photograph, found.fov)
                types = type_vessels(retina, found.mask, self.disc(retina), self.networks["artery_vein"])
                artery, vein = read_types(label_path(self.root, name, "av", path))
                right = (artery & (types == ARTERY)) | (vein & (types == VEIN))
                shares[path] = right.sum() / (found.mask & (artery | vein)).sum()
            yield percent(f"{name}, artery or vein", list(shares.values()), target * (name != "hrf"))
            if name == "hrf" and (
                some := [share for path, share in shares.items() if int(path.stem[:2]) >= 9]
            ):
                yield percent("hrf from 09, artery or vein", some, target)

    def discs(self) -> Iterator[Figure]:
        for name, target in {"idrid": 97, "drishti": 97, "drive": 95}.items():
            dices = []
            for path in self.sets.scored(name):
                retina, truth = read_retina(path), read_mask(label_path(self.root, name, "disc", path))
                disc = self.disc(retina)
                drawn = disc.mask(truth.shape) if disc else np.zeros_like(truth)
                dices.append(2 * (drawn & truth).sum() / (drawn.sum() + truth.sum()))
            yield percent(f"{name}, mean Dice of the disc", dices, target)

    def landmarks(self) -> Iterator[Figure]:
        network, near = self.networks["landmarks"], defaultdict(list)
        for path, row in self.sets.scored_rows(TABLES["idrid_centres"]):
            fov = find_fov(photograph := read(path))
            for part, at in zip(
                ("disc", "fovea"), find_landmarks(Retina.of(photograph, fov), network), strict=False
            ):
                truth = float(row[f"{part}_x"]), float(row[f"{part}_y"])
                near[part].append(at is not None and math.dist(at, truth) <= fov_diameter(fov) / 16)
        yield from (percent(f"idrid, {part} within D/16", hits, 99) for part, hits in near.items())
        sides = {
            "deepdrid": {path: row["eye"] for path, row in self.sets.scored_rows(TABLES["deepdrid"])},
            "chase": {path: path.stem[-1] for path in self.sets.paths("chase") + self.sets.scored("chase")},
        }
        for name, eyes in sides.items():
            found = [find_landmarks(read_retina(path), network).side for path in eyes]
            truths = [{"L": "left", "R": "right"}[eye] for eye in eyes.values()]
            yield percent(f"{name}, side", [a == b for a, b in zip(found, truths, strict=True)], 98.5)
            yield percent(f"{name}, side left empty", [side is None for side in found])

    def quality(self) -> Iterator[Figure]:
        rows = self.sets.scored_rows(TABLES["deepdrid"])
        retinas = [self.judge(read_retina(path)) for path, _ in rows]
        gradable, clarity, field, artefact = (
            np.array([int(row[column]) for _, row in rows])
            for column in ("gradable", "clarity", "field_definition", "artefact")
        )
        scores = np.array([quality.score for quality in retinas], np.float32)
        yield Figure("deepdrid, AUC for gradable", 100 * roc(scores, gradable == 1).area, "%", 87)
        best = (gradable == 1) & (clarity == 10) & (field >= 8) & (artefact == 0)
        yield percent("deepdrid's best, good", list(scores[best] >= 1), 90)
        rejected = (gradable == 0) & ((clarity <= 4) | (artefact >= 8))
        yield percent("deepdrid's clear rejects, good", list(scores[rejected] >= 1), at_most=8)
        for name in self.names("drive", "chase", "hrf", "gave", "stare", "aria", "idrid", "drishti"):
            judged = [self.judge(read_retina(path)) for path in self.sets.scored(name)]
            target = 95 * (name in ("drive", "chase", "hrf", "gave"))
            yield percent(f"{name}, good", [quality.grade == GOOD for quality in judged], target)
            retinas += judged
        yield percent(
            "retinas called no fundus", [NOT_FUNDUS in each.reasons for each in retinas], at_most=0.3
        )
        others = []
        for name in OTHER_THINGS:
            picture = cv2.resize(as_photograph(getattr(pictures, name)()), (500, 500))
            for framed in picture, picture * (np.hypot(*np.mgrid[-250:250, -250:250]) < 240)[..., None]:
                others.append(self.judge(Retina.of(framed, find_fov(framed))))
        yield percent("other things, good", [quality.grade == GOOD for quality in others], at_most=0)
        yield percent("other things called no fundus", [NOT_FUNDUS in each.reasons for each in others])

    def spoilt(self) -> Iterator[Figure]:
        """How far vessel density moves in spoilt copies of six photographs, by the copy's grade."""
        moves = defaultdict(list)
        for path in self.sets.scored("drive")[:3] + self.sets.scored("chase")[:6:2]:
            before = self.model.segment(photograph := read(path))
            for spoil, steps in degradations.STEPS.items():
                for copy in (spoil(photograph, before.fov, step) for step in steps):
                    move = self.model.segment(copy, before.fov).mask.sum() / before.mask.sum() - 1
                    moves[self.judge(Retina.of(copy, before.fov)).grade].append(abs(move))
        for grade in GRADES:
            yield percent(f"mean change of density in copies called {grade}", moves[grade] or [math.nan])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the public sets")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--hold-out", type=int, default=0)
    parser.add_argument("--weights", type=Path, help="a folder of weights that replace the shipped ones")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    scorer = Scorer(Sets(options.data, options.hold_out), options.weights)
    for part in options.only:
        for figure in getattr(scorer, part)():
            print(figure, flush=True)


if __name__ == "__main__":
    main()
