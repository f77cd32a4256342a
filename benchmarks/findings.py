"""Print how right and how steady the measurements are: `python -m benchmarks.findings DATA`.

It uses photographs that no network trained on, or with `--training` those on which to choose a parameter.
"""

import argparse
import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline

import fabc_dask
from benchmarks.drawn_tree import draw_tree
from benchmarks.table import Figure
from fabc_dask.findings.anatomy import Anatomy
from fabc_dask.findings.examine import Findings, examine, measure
from fabc_dask.imaging.fov import find_fov, fov_diameter
from fabc_dask.imaging.vessel_types import ARTERY, VEIN
from fabc_dask.rebuild.data import Split, label_path, photographs, read
from fabc_dask.sources.decode.labels import read_vessels
from fabc_dask.vessels import survey
from fabc_dask.vessels.equivalents import BRANCHING_COEFFICIENTS, knudtson

PARTS = ("drawn", "sizes", "repeats", "observers", "narrow", "cut", "clinician", "turned")
EQUIVALENTS = ["crae_px", "crve_px", "avr"]
WHOLE_FIELD = ["vessel_density", "calibre_fov", "vessel_length_fov", "fractal_dimension"]


def icc_agreement(one: pd.Series, other: pd.Series) -> float:
    """ICC(2,1): the absolute agreement of two raters' single measurements, where both gave one."""
    sums, differences = (one + other).dropna(), (one - other).dropna()
    subjects, raters, error = sums.var() / 2, len(sums) * differences.mean() ** 2 / 2, differences.var() / 2
    return float((subjects - error) / (subjects + error + 2 * (raters - error) / len(sums)))


def icc_one_way(values: pd.Series, subjects: pd.Series) -> float:
    """ICC(1): the share of the variance that lies between subjects, who may have unequal counts."""
    values = values.dropna()
    groups = values.groupby(subjects)
    means, counts = groups.transform("mean"), groups.size()
    between = ((means - values.mean()) ** 2).sum() / (len(counts) - 1)
    within = ((values - means) ** 2).sum() / (len(values) - len(counts))
    usual = (len(values) - (counts**2).sum() / len(values)) / (len(counts) - 1)
    return float((between - within) / (between + (usual - 1) * within))


def change(work: str, after: pd.Series, before: pd.Series, at_most: float = math.inf) -> Figure:
    """The median change. A value that is lost counts as the largest change."""
    ratios = 100 * (after / before - 1)[before.notna()]
    detail = f"{len(ratios)} images, {ratios.isna().sum()} lost, signed {ratios.median():+.1f}"
    return Figure(work, ratios.abs().fillna(math.inf).median(), "%", at_most=at_most, detail=detail)


def _turn(degrees: float, photograph: np.ndarray) -> np.ndarray:
    height, width = photograph.shape[:2]
    side, turning = max(height, width), cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    turning[:, 2] += ((side - width) / 2, (side - height) / 2)
    return cv2.warpAffine(photograph, turning, (side, side), flags=cv2.INTER_LANCZOS4)


TURNS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mirrored": partial(cv2.flip, flipCode=1),
    "turned 90": partial(cv2.rotate, rotateCode=cv2.ROTATE_90_CLOCKWISE),
    "turned 30": partial(_turn, 30),
}


class Scorer:
    def __init__(self, root: Path, split: Split) -> None:
        self.root, self.split, self.model = root, split, fabc_dask.load_model()
        self.plain = cache(lambda path: self.row(read(path)))

    def paths(self, name: str) -> list[Path]:
        return photographs(self.root, name, self.split)

    def examine(self, photograph: np.ndarray) -> Findings:
        return examine(photograph, self.model.segment(photograph))

    def row(self, photograph: np.ndarray) -> dict[str, Any]:
        """As `fabc segment` makes it."""
        findings = self.examine(photograph)
        return findings.measurements.summary | findings.columns()

    def drawn(self) -> Iterator[Figure]:
        widths, angles, told = [], [], {True: [], False: []}
        for tree in map(draw_tree, range(100, 130)):
            for typed in told:
                mask = tree.types if typed else tree.types > 0
                found = fabc_dask.measure(mask, photograph=tree.photograph, fov=tree.fov, disc=tree.disc)
                nodes = found.nodes["x"] + 1j * found.nodes["y"]
                kinds = {"crossing": tree.crossings, "branching": [trunk.end for trunk in tree.trunks]}
                for kind, places in kinds.items():
                    told[typed] += [found.nodes["kind"][(nodes - at).abs().idxmin()] == kind for at in places]
                if typed:
                    ends = found.segments["end_x"] + 1j * found.segments["end_y"]
                    forks = [(ends - trunk.end).abs().idxmin() for trunk in tree.trunks]
                    angles += list(found.segments["branching_angle"][forks] - tree.angles)
                    for name, kind in ("crae_px", ARTERY), ("crve_px", VEIN):
                        widths.append(
                            found.summary[name] / knudtson(tree.widths(kind), BRANCHING_COEFFICIENTS[kind])
                        )
        yield Figure("drawn, worst CRAE or CRVE", 100 * np.abs(np.subtract(widths, 1)).max(), "%", at_most=3)
        yield Figure(
            "drawn, worst angle", np.abs(angles).max(), "degrees", at_most=3, detail=f"of {len(angles)}"
        )
        for typed, right in told.items():
            work = f"drawn, junctions told {'with' if typed else 'without'} types"
            yield Figure(work, 100 * np.mean(right), "%", 100, detail=f"of {len(right)}")

    def sizes(self) -> Iterator[Figure]:
        rows: dict[int, list] = {2000: [], 900: [], 600: []}
        for photograph in map(read, self.paths("hrf")):
            own = fov_diameter(find_fov(photograph))
            for diameter, some in rows.items():
                zoom = diameter / own
                some.append(
                    self.row(cv2.resize(photograph, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA))
                )
        for diameter, target in (900, 3), (600, 6):
            after, before = pd.DataFrame(rows[diameter]), pd.DataFrame(rows[2000])
            for name in *WHOLE_FIELD, "avr", "crae_df", "crve_df", "tortuosity":
                limit = target if name in (*WHOLE_FIELD, "avr") else math.inf
                yield change(f"hrf 2000 to {diameter} px, {name}", after[name], before[name], limit)

    def repeats(self) -> Iterator[Figure]:
        paths = sorted((self.root / "RIDB").glob("*.JPG"))
        table, eyes = (
            pd.DataFrame(map(self.plain, paths)),
            pd.Series([path.stem.split("_")[1] for path in paths]),
        )
        targets = dict.fromkeys(("vessel_density", "fractal_dimension", "avr"), 0.85)
        targets |= dict.fromkeys(("tortuosity", "crae_px", "crve_px"), 0.9)
        others = ("calibre_px", "tortuosity_density", "curvature_fov", "branching_angle", "arcade_angle")
        for name in *targets, *others, "branch_points", "disc_diameter_px", "disc_fovea_px":
            yield Figure(f"ridb, {name}", icc_one_way(table[name], eyes), "ICC(1)", targets.get(name, 0))
        good = table[table["quality"] == "good"]
        for name in targets:
            icc, detail = icc_one_way(good[name], eyes), f"{good[name].count()} images"
            yield Figure(f"ridb where good, {name}", icc, "ICC(1)", detail=detail)
        reasons = str(table["zone_b_reason"][table["avr"].isna()].value_counts().to_dict())
        yield Figure("ridb, with CRAE and CRVE", 100 * table["avr"].notna().mean(), "%", 90, detail=reasons)

    def observers(self) -> Iterator[Figure]:
        """The observer's vessels and types are measured in the photograph too, around the same disc."""
        for name in "hrf", "gave":
            paths, rows = self.paths(name), []
            for path in paths:
                label = read_vessels(str(label_path(self.root, name, "av", path)), None)
                fov = find_fov(photograph := read(path))
                summary, _ = fabc_dask.measure(label.types, photograph=photograph, fov=fov)
                rows.append({**summary, "pixels": (label.mask & fov).sum() / fov.sum()})
            ours, theirs = pd.DataFrame(map(self.plain, paths)), pd.DataFrame(rows)
            for column, target in zip(
                [*EQUIVALENTS, *WHOLE_FIELD], (0.9, 0.9, 0.85, 0, 0, 0, 0), strict=True
            ):
                ratios = (ours[column] / theirs[column]).dropna()
                detail = f"{len(ratios)} of {len(paths)} images, bias {ratios.mean() - 1:+.1%}"
                icc = icc_agreement(ours[column], theirs[column])
                yield Figure(f"{name} against labels, {column}", icc, "ICC(2,1)", target, detail=detail)
            if name == "hrf":
                groups = np.array([path.stem[3:] for path in paths])
                for column, limit in ("vessel_density", 6), ("pixels", math.inf):
                    bias = 100 * (ours["vessel_density"] / theirs[column] - 1).groupby(groups).mean()
                    work, detail = f"hrf, spread of bias against their {column}", str(bias.round(1).to_dict())
                    yield Figure(work, bias.max() - bias.min(), "points", at_most=limit, detail=detail)

    def narrow(self) -> Iterator[Figure]:
        """A field of 30 degrees is two thirds as wide as one of 45. What was out of view stays so."""
        before, after = [], []
        for path in self.paths("hrf") + self.paths("gave"):
            if "avr" in (row := self.plain(path)) and row["zone_b_in_view"] == 1:
                photograph = read(path)
                radius, x, y = (
                    round(fov_diameter(find_fov(photograph)) / 3),
                    round(row["disc_x"]),
                    round(row["disc_y"]),
                )
                side = 2 * radius + 20
                square = np.pad(photograph, ((side // 2,) * 2, (side // 2,) * 2, (0, 0)))[
                    y : y + side, x : x + side
                ]
                circle = cv2.circle(
                    np.zeros((side, side), np.uint8), (side // 2,) * 2, radius, [1], cv2.FILLED
                )
                before.append(row)
                after.append(self.row(square * circle[..., None]))
        for name in EQUIVALENTS:
            yield change(
                f"45 to 30 degrees, {name}", pd.DataFrame(after)[name], pd.DataFrame(before)[name], 3
            )

    def cut(self) -> Iterator[Figure]:
        """Zone B loses its nasal side, as at the rim of a macula-centred photograph. This sets the limit."""
        limit, rows, names = survey.ZONE_IN_VIEW, [], [*EQUIVALENTS, "crae_c_px", "crve_c_px"]
        survey.ZONE_IN_VIEW = 0
        for path in self.paths("drishti") + self.paths("hrf"):
            found = self.model.segment(photograph := read(path))
            anatomy, whole, _ = examine(photograph, found)
            if anatomy.disc and anatomy.side and whole.summary["zone_b_in_view"] > 0.99:
                outward = np.arange(photograph.shape[1]) - anatomy.disc.centre.x
                outward *= (1 if anatomy.side == "right" else -1) * 2 / anatomy.disc.diameter
                for radii in 2.2, 1.8, 1.4, 1.0, 0.6, 0:
                    fov = found.fov & (outward < radii)
                    part = Anatomy(anatomy.vessels & fov, *anatomy[1:])
                    cut = measure(photograph * fov[..., None], fov, found.fov_diameter, part).summary
                    ratios = {name: 100 * (cut[name] / whole.summary[name] - 1) for name in names}
                    rows.append(ratios | {"radii": radii, "share": cut["zone_b_in_view"]})
        survey.ZONE_IN_VIEW = limit
        for _, some in pd.DataFrame(rows).groupby("radii", sort=False):
            for name in names:
                work, detail = (
                    f"{some['share'].mean():.0%} in view, bias of {name}",
                    f"{some[name].count()} images",
                )
                yield Figure(work, some[name].mean(), "%", detail=detail)

    def clinician(self) -> Iterator[Figure]:
        """Each traced vessel is drawn as a mask, in a field of the size of RET-TORT's, and then measured."""
        rows = []
        for (kind, _), points in pd.read_csv(self.root / "RET-TORT/traces.csv").groupby(["kind", "vessel"]):
            xy = points[["x", "y"]].loc[lambda xy: (xy.diff() != 0).any(axis=1)].to_numpy(float)
            along = np.cumsum(np.hypot(*np.diff(xy, axis=0, prepend=xy[:1]).T))
            curve = CubicSpline(along, xy - xy.min(axis=0) + 20)(np.arange(along[-1]))
            mask = np.zeros((np.ptp(xy, axis=0)[::-1] + 60).astype(int).clip(1300), np.uint8)
            cv2.polylines(mask, [np.rint(16 * curve).astype(np.int32)], False, [255], 5, shift=4)
            fov = np.ones_like(mask)
            summary = measure(
                cv2.cvtColor(~mask, cv2.COLOR_GRAY2RGB), fov > 0, 1300, Anatomy(mask > 0)
            ).summary
            rows.append(summary | {"kind": kind, "rank": points["rank"].iloc[0]})
        for kind, some in pd.DataFrame(rows).groupby("kind"):
            for name in "tortuosity_density", "tortuosity", "curvature_fov":
                target = {"artery": 0.9, "vein": 0.8}[str(kind)] * (name == "tortuosity_density")
                yield Figure(
                    f"ret-tort {kind}, {name}", some[name].corr(some["rank"], "spearman"), "rho", target
                )

    def turned(self) -> Iterator[Figure]:
        for name in "drive", "chase", "hrf":
            paths = self.paths(name)[:20]
            before = pd.DataFrame(map(self.plain, paths))
            for how, turn in TURNS.items():
                after = pd.DataFrame(self.row(turn(read(path))) for path in paths)
                yield change(
                    f"{name} {how}, branch_points", after["branch_points"], before["branch_points"], 3
                )
                for column in "vessel_density", "avr":
                    yield change(f"{name} {how}, {column}", after[column], before[column])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the public sets")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--training", action="store_true", help="RIDB and RET-TORT have no such split")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    scorer = Scorer(options.data, "training" if options.training else "test")
    for part in options.only:
        for figure in getattr(scorer, part)():
            print(figure, flush=True)


if __name__ == "__main__":
    main()
