"""One finished row with its photograph, which is read again: to be shown, corrected and measured anew."""

from __future__ import annotations

from functools import cached_property

from fabc_dask.anatomy import retina as anatomy_retina
from fabc_dask.anatomy.quality import NOT_FUNDUS
from fabc_dask.anatomy.retina import Point
from fabc_dask.findings.anatomy import Anatomy, read_anatomy
from fabc_dask.findings.drawing import Drawing, Mask, circle_of, round_disc
from fabc_dask.findings.examine import Findings, measure
from fabc_dask.findings.retina import Retina, retina_only
from fabc_dask.imaging.fov import find_fov
from fabc_dask.runtime.batch.inputs import Originals
from fabc_dask.store.corrected import NOT_MEASURED, basis, keep, keep_marks, kept_marks
from fabc_dask.store.details import packed
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Row
from fabc_dask.store.results import Results, read_mask
from fabc_dask.store.reviews import Correction, Review
from fabc_dask.store.segments import segment_bytes


class Case:
    """It raises `ImageError` if the photograph is gone or has changed. Later steps wait until needed."""

    def __init__(self, folder: Folder, layout: Results, row: Row, originals: Originals) -> None:
        self.folder, self.layout, self.row = folder, layout, row
        self.original = originals.read(row)
        self.mask = read_mask(folder, row)
        self.diameter: float = row["values"]["fov_diameter"]

    @cached_property
    def retina(self) -> Retina:
        """All that may be shown."""
        return retina_only(self.original.photograph, self.mask, self.original.fov)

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
        return read_anatomy(self.small, self.mask)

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
