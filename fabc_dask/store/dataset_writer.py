"""Write a store of labelled photographs: each image from a worker, and the index from the records."""

from typing import Any

import numpy as np

from fabc_dask.store.arrays import GroupWriter
from fabc_dask.store.dataset import (
    ANATOMY,
    FOV,
    LABEL,
    PHOTOGRAPH,
    AnatomyLabels,
    LabelledImage,
    pixel_digest,
)
from fabc_dask.store.features import STORED_FEATURES, StoredFeatures, declare_features
from fabc_dask.store.folder import Folder
from fabc_dask.store.layout import Layout, Verdicts
from fabc_dask.store.ledger import Ledger, Row
from fabc_dask.store.settings import INGESTED
from fabc_dask.store.table import IN_ARRAYS, Table

DTYPES = {
    "height": "Int32",
    "width": "Int32",
    "fov_diameter": "float64",
    "labels": "Int32",
    "digest": "string",
    "label_digest": "string",
}
DESCRIPTIONS = ("split", "subject", "subset")


def digests(image: LabelledImage, anatomy: AnatomyLabels) -> dict[str, str]:
    last = max((observer for observer, label in enumerate(image.labels) if label is not None), default=-1)
    labels = image.labels[: last + 1]
    if any(label is not None for label in anatomy):
        labels += anatomy
    return {"digest": pixel_digest(image.photograph), "label_digest": pixel_digest(image.fov, *labels)}


def write_image(folder: Folder, slot: int, image: LabelledImage, anatomy: AnatomyLabels) -> dict[str, Any]:
    """Put an image in its slot, and return what the index holds about it."""
    for kind in STORED_FEATURES:
        folder.remove(kind.place(slot))
    PHOTOGRAPH.write(folder, image.photograph, slot)
    FOV.write(folder, image.fov, slot)
    labels = {observer: label for observer, label in enumerate(image.labels) if label is not None}
    for observer, label in labels.items():
        LABEL.write(folder, label[None], slot, observer)
    for earlier in set(folder.names(f"{LABEL.key}/c/{slot}")) - set(map(str, labels)):
        folder.remove(f"{LABEL.key}/c/{slot}/{earlier}")
    kept = {}
    for pixels, marks in zip(ANATOMY, anatomy, strict=True):
        if marks is None:
            folder.remove(pixels.file(slot))
        else:
            pixels.write(folder, marks, slot)
            kept[f"has_{pixels.key}"] = 1
    height, width = image.fov.shape
    observers = " ".join(map(str, labels))
    values = {"height": height, "width": width, "labels": len(labels), "observers": observers}
    return values | kept | digests(image, anatomy)


def _observers(text: str) -> list[int]:
    return list(map(int, text.split()))


class LabelledStore(Layout):
    kind, index, goes_by_name = INGESTED, "image", True

    def table(self, ledger: Ledger) -> Table:
        return Table(ledger, self.index, DTYPES, always=DESCRIPTIONS)

    def files(self, row: Row) -> list[str]:
        slot = row["slot"]
        labels = (LABEL.file(slot, observer) for observer in _observers(row["values"]["observers"]))
        anatomy = (pixels.file(slot) for pixels in ANATOMY if f"has_{pixels.key}" in row["values"])
        return [PHOTOGRAPH.file(slot), FOV.file(slot), *labels, *anatomy]

    def places(self, name: str, slot: int) -> list[str]:
        features = (kind.place(slot) for kind in STORED_FEATURES)
        anatomy = (pixels.file(slot) for pixels in ANATOMY)
        return [PHOTOGRAPH.file(slot), FOV.file(slot), f"{LABEL.key}/c/{slot}", *features, *anatomy]

    def mend(self, folder: Folder, row: Row) -> Verdicts:
        values, slot = row["values"], row["slot"]
        shape, observers = (values["height"], values["width"]), _observers(values["observers"])
        labels = (LABEL.salvage(folder, (1, *shape), slot, i) for i in range(max(observers, default=-1) + 1))
        photograph, fov = (pixels.salvage(folder, shape, slot) for pixels in (PHOTOGRAPH, FOV))
        if photograph is not None and fov is not None:
            found = LabelledImage(photograph, fov, [None if label is None else label[0] for label in labels])
            anatomy = AnatomyLabels(*(pixels.salvage(folder, shape, slot) for pixels in ANATOMY))
            if digests(found, anatomy).items() <= values.items():
                return {}
        return {f"the pixels of {row['name']}": "lost"}

    def unpublish(self, folder: Folder) -> None:
        folder.remove("zarr.json")

    def publish(self, ledger: Ledger) -> None:
        more = dict.fromkeys(("observers", *(kind.name for kind in STORED_FEATURES)), "string")
        flags = {f"has_{pixels.key}": pixels for pixels in ANATOMY}
        table = Table(ledger, self.index, DTYPES | more | dict.fromkeys(flags, "Int32"), always=DESCRIPTIONS)
        frame = table.largest("height", "width")
        lists = ledger.sql.execute("SELECT DISTINCT json_extract(line, '$.values.observers') FROM rows")
        observers = 1 + max((each for (text,) in lists for each in _observers(text or "")), default=0)

        attributes = {"records": ledger.journal.next_number}
        group = GroupWriter(ledger.folder, self.index, ledger.count(IN_ARRAYS), "dataset", attributes)
        group.add_pixels(PHOTOGRAPH, (*frame, 3))
        group.add_pixels(FOV, frame)
        group.add_pixels(LABEL, (observers, *frame))
        used = [flag for flag, largest in zip(flags, table.largest(*flags), strict=True) if largest]
        for flag, pixels in flags.items():
            if flag in used:
                group.add_pixels(pixels, frame)
            else:
                for gone in (flag, pixels.key):
                    ledger.folder.remove(gone)
        declared = declare_features(group, table, frame)
        for piece in table.pieces(IN_ARRAYS, "slot"):
            labelled = np.zeros((len(piece), observers), bool)
            for place, text in enumerate(piece.pop("observers")):
                labelled[place, _observers(text)] = True
            group.add("labelled", labelled, (self.index, "observer"))
            for kind in STORED_FEATURES:
                stamps = piece.pop(kind.name)
                if kind in declared:
                    group.add(f"has_{kind.name}", (stamps != "").to_numpy(bool), (self.index,))
            for flag in used:
                group.add(flag, piece[flag].notna().to_numpy(), (self.index,))
            group.add_piece(piece.drop(columns=["labels", *flags]))
        group.finish()


class FeatureFiles(LabelledStore):
    """A store while its features are written. If that fails for an image, only its features go."""

    def __init__(self, features: StoredFeatures) -> None:
        self._features = features

    def files(self, row: Row) -> list[str]:
        return []

    def places(self, name: str, slot: int) -> list[str]:
        return [self._features.place(slot)]
