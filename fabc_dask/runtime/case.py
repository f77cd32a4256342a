"""One finished row with its photograph, which is read again: to be shown, corrected and measured anew."""

import io
from functools import cached_property

import numpy as np
from PIL import Image

from fabc_dask.anatomy import retina as anatomy_retina
from fabc_dask.anatomy.disc import Disc
from fabc_dask.anatomy.quality import NOT_FUNDUS
from fabc_dask.anatomy.retina import Point
from fabc_dask.findings.anatomy import Anatomy, read_anatomy
from fabc_dask.findings.drawing import Drawing, Mask, circle_of, disc_in, round_disc
from fabc_dask.findings.examine import Findings, measure
from fabc_dask.findings.retina import Retina, retina_only
from fabc_dask.imaging.fov import find_fov
from fabc_dask.runtime.batch.inputs import Input, Originals
from fabc_dask.store.corrected import NOT_MEASURED, basis, keep, keep_marks, kept_marks
from fabc_dask.store.details import packed
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Row
from fabc_dask.store.png import is_sealed
from fabc_dask.store.result_files import png_key, read_mask
from fabc_dask.store.results import Results
from fabc_dask.store.reviews import Correction, Review
from fabc_dask.store.segments import segment_bytes


class Case:
    """Each step is taken when it is needed. One that reads the photograph raises `ImageError` if that is gone
    or has changed.
    """

    def __init__(self, folder: Folder, layout: Results, row: Row, originals: Originals) -> None:
        self.folder, self.layout, self.row, self._originals = folder, layout, row, originals
        self.diameter: float = row["values"]["fov_diameter"]

    @cached_property
    def original(self) -> Input:
        return self._originals.read(self.row)

    @cached_property
    def mask(self) -> Mask:
        return read_mask(self.folder, self.row)

    @cached_property
    def retina(self) -> Retina:
        """All that may be shown, without any vessels."""
        photograph, fov, _ = self.original
        return retina_only(photograph, np.zeros(photograph.shape[:2], bool), fov)

    @cached_property
    def fov(self) -> Mask:
        return find_fov(self.original.photograph) if self.original.fov is None else self.original.fov

    @cached_property
    def small(self) -> anatomy_retina.Retina:
        bright = self.layout.settings["bright_vessels"]
        return anatomy_retina.Retina.of(
            self.original.photograph, self.fov, self.diameter, bright_vessels=bright
        )

    @cached_property
    def anatomy(self) -> Anatomy:
        """The automatic one."""
        if not self.layout.definitions or NOT_FUNDUS in self.row["values"].get("quality_reasons", ""):
            return Anatomy(self.mask)
        return self.stored_anatomy or read_anatomy(self.small, self.mask)

    @cached_property
    def stored_anatomy(self) -> Anatomy | None:
        """None unless its PNGs are there as they were written."""
        values, planes = self.row["values"], dict[str, np.ndarray]()
        if not self.layout.anatomy_columns:
            return None
        for column in set(self.layout.anatomy_columns).intersection(values):
            data = self.folder.read(png_key(column, self.row["name"]))
            planes[column] = (
                np.asarray(Image.open(io.BytesIO(data))) if data and is_sealed(data) else np.empty(0)
            )
            if planes[column].shape != self.mask.shape:
                return None
        centre, fovea = (
            Point(values[f"{at}_x"], values[f"{at}_y"]) if f"{at}_x" in values else None
            for at in ("disc", "fovea")
        )
        disc = disc_in(planes["disc"]) if "disc" in planes else None
        if disc and centre:
            disc = Disc(disc.outline, centre, values.get("disc_diameter_px", disc.diameter))
        side, centring = values.get("eye_side"), values.get("centring")
        return Anatomy(self.mask, planes.get("artery_vein"), disc, fovea, side, centring, centre)

    @cached_property
    def automatic(self) -> Drawing:
        return Drawing.of(self.anatomy)

    def drawing(self, review: Review, correction: Correction) -> Drawing:
        marks, disc, fovea = self.automatic
        if "vessels" in correction:
            marks = kept_marks(self.folder, review, correction["vessels"])
        if "disc" in correction:
            disc = round_disc(*correction["disc"]) if correction["disc"] else None
        if "fovea" in correction:
            fovea = Point(*correction["fovea"]) if correction["fovea"] else None
        return Drawing(marks, disc, fovea)

    def examine(self, drawing: Drawing) -> Findings:
        anatomy = drawing.anatomy(self.anatomy, self.fov, self.diameter)
        photograph, _, pixel_size_um = self.original
        bright = self.layout.settings["bright_vessels"]
        return Findings(anatomy, measure(photograph, self.fov, self.diameter, anatomy, pixel_size_um, bright))

    def correction(self, review: Review, drawing: Drawing) -> tuple[Correction, Findings]:
        """Measure a drawing and store its files. The correction holds once it is added to the reviews."""
        changed, findings = drawing.changes(self.automatic), self.examine(drawing)
        correction = Correction(changed=changed, taken=review.correction.get("taken", {}))
        if {"mask", "artery_vein"} & {*changed}:
            correction["vessels"] = keep_marks(self.folder, review, drawing.marks)
        if "disc" in changed:
            correction["disc"] = circle_of(drawing.disc)
        if "fovea" in changed:
            correction["fovea"] = drawing.fovea and list(drawing.fovea)
        if changed and self.layout.settings["measurements"]:
            correction["values"] = NOT_MEASURED | findings.columns() | packed(findings.measurements)
            if self.layout.settings["segments"]:
                correction["tables"] = keep(self.folder, review, segment_bytes(findings.measurements))
            correction["basis"] = basis(self.layout.settings, self.row)
        correction["undo"] = review.revision("correction")
        return correction, findings
