"""Labelled data sets: a public one as it is distributed, a user's own folders, or a manifest."""

import re
from collections.abc import Sequence
from dataclasses import replace

from fabc_dask.errors import FabcError, ImageError
from fabc_dask.sources.datasets.anatomy import ARTERY_VEIN, DISC, add_anatomy, named_as, sort_out
from fabc_dask.sources.datasets.catalogue import MASKS_ARE_LABELS, Catalogue, Entry, fold_split, fold_subset
from fabc_dask.sources.datasets.folders import find_in_folders
from fabc_dask.sources.datasets.public import find_public
from fabc_dask.sources.decode import formats
from fabc_dask.sources.decode.labels import hold_vessels
from fabc_dask.sources.listing.manifest import (
    SUBJECT_COLUMNS,
    Manifest,
    column_key,
    is_manifest,
    read_manifest,
)
from fabc_dask.sources.listing.walk import PassedOver, Source, walk
from fabc_dask.store import files
from fabc_dask.store.files import identity

__all__ = ["Catalogue", "Entry", "find_entries"]

_PATH = r"(?:path|file|filename)?"
_LABEL_COLUMN = re.compile(
    rf"(?:labels?|manual|annotation|groundtruth|gt|vessels?|vesselmask){_PATH}(\d*){_PATH}"
)
_MASK_COLUMN = re.compile(rf"(?:(masks?)|fov|fovmask){_PATH}")
_ANATOMY_COLUMNS = {  # OD alone is the right eye.
    role: re.compile(rf"(?!od$)(?:{kind.words})(?:labels?|masks?)?{_PATH}")
    for role, kind in (("artery_vein", ARTERY_VEIN), ("disc", DISC))
}


def find_entries(
    source: str,
    *,
    labels: Sequence[str] = (),
    masks: str | None = None,
    artery_vein: str | None = None,
    discs: str | None = None,
) -> Catalogue:
    """Return the photographs of a data set with their labels, masks, splits and subjects.

    `source` is a folder or a manifest. `labels` names a folder for each observer, and the others a folder
    each, where those files are not found under `source` by their names.
    """
    url = files.absolute(source)
    if is_manifest(url) and files.describe(url).kind != "folder":
        if labels or masks or artery_vein or discs:
            raise FabcError(f"{files.printable(url)}: a manifest names its labels and masks in its columns")
        catalogue = _from_manifest(read_manifest(url))
    else:
        catalogue = _from_folder(url, labels, masks, artery_vein, discs)
    entries = sorted(catalogue.entries, key=lambda entry: entry.name)
    is_public = catalogue.layout not in ("folders", "manifest")
    catalogue.entries = entries = entries if is_public else list(map(_with_vessels, entries))
    if is_public or any(entry.labels for entry in entries):
        catalogue.notes += [
            f"{entry.name}: has no label{' from the first observer' * any(entry.labels)}"
            for entry in entries
            if not (entry.labels and entry.labels[0])
        ]
    elif not any(entry.disc for entry in entries):
        catalogue.notes.append(
            "no image has a label: labels go in a folder or column named 'labels', or a folder that you name"
        )
    return catalogue


def _with_vessels(entry: Entry) -> Entry:
    """Arteries and veins stand in for a missing vessel label, but not for a public set's own observer."""
    if entry.artery_vein and not any(entry.labels[:1]):
        return replace(entry, labels=(entry.artery_vein, *entry.labels[1:]))
    return entry


def _from_folder(
    url: str, labels: Sequence[str], masks: str | None, artery_vein: str | None, discs: str | None
) -> Catalogue:
    notes: list[str] = []
    given = {identity(folder) for folder in (*labels, masks, artery_vein, discs) if folder}
    if identity(url) in given:
        raise FabcError(f"{files.printable(url)}: labels and masks need folders apart from the images")
    type_files, disc_files, sources = sort_out(_images_under(url, notes, given))
    label_files = [_images_under(folder, notes, given) for folder in labels]
    mask_files = _images_under(masks, notes, given) if masks else None
    if artery_vein:
        type_files = named_as(ARTERY_VEIN, _images_under(artery_vein, notes, given))
    if discs:
        disc_files = named_as(DISC, _images_under(discs, notes, given))
    try:
        catalogue = (None if labels or masks else find_public(sources)) or find_in_folders(
            sources, label_files, mask_files
        )
        add_anatomy(catalogue, type_files, disc_files)
    except FabcError as error:
        raise FabcError(f"{files.printable(url)}: {error}") from None
    catalogue.notes += notes
    return catalogue


def _images_under(folder: str, notes: list[str], apart: set[str]) -> list[Source]:
    url = files.absolute(folder)
    item = files.describe(url)
    if item.kind != "folder":
        raise FabcError(f"{files.printable(url)}: {item.error or 'not a folder or a manifest'}")
    sources = []
    try:
        for found in walk(url, exclude=apart):
            if isinstance(found, PassedOver):
                if identity(files.join(url, found.name)) not in apart:
                    notes.append(f"{found.name}: passed over, {found.reason}")
            elif found.error and not formats.is_image_name(found.name):
                notes.append(f"{found.name}: {found.error}")
            else:
                sources.append(found)
    except ImageError as error:
        raise FabcError(f"{files.printable(url)}: {error}") from None
    if not sources:
        raise FabcError(f"{files.printable(url)}: the folder holds no images")
    return sources


def _from_manifest(manifest: Manifest) -> Catalogue:
    where = manifest.name
    rows = list(manifest.rows)
    roles = _column_roles(manifest, rows)
    observers = sorted((role for role in roles if role.isdigit()), key=int)
    entries: dict[str, tuple[int, Entry]] = {}
    notes = []
    if "mask" in roles:
        if hold_vessels([manifest.locate(row[roles["mask"]]) for _, row in rows if row[roles["mask"]]]):
            notes.append(MASKS_ARE_LABELS)
            observers.append("mask")
        elif roles.setdefault("fov", roles["mask"]) != roles["mask"]:
            raise _same_columns(manifest, roles["mask"], roles["fov"])
    for line, row in rows:
        image = row[manifest.image_column]
        if not image:
            notes.append(f"row {line}: passed over, names no image")
            continue
        cells = {role: row[index] for role, index in roles.items()}
        urls = {
            role: manifest.locate(cells[role])
            for role in (*observers, "fov", *_ANATOMY_COLUMNS)
            if cells.get(role)
        }
        entry = Entry(
            formats.stem(files.printable(image).replace("\\", "/").removeprefix("./")),
            manifest.locate(image),
            tuple(map(urls.get, observers)),
            urls.get("fov"),
            fold_split(cells.get("split", "")),
            " ".join(cells.get("subject", "").split()),
            fold_subset(cells.get("subset", "")),
            urls.get("artery_vein"),
            urls.get("disc"),
        )
        first_line, first = entries.setdefault(entry.name, (line, entry))
        if first != entry:
            raise FabcError(f"{where}: rows {first_line} and {line} both name the image {entry.name}")
    if not entries:
        raise FabcError(f"{where}: no row names an image")
    return Catalogue("manifest", [entry for _, entry in entries.values()], notes)


def _column_roles(manifest: Manifest, rows: Sequence[tuple[int, Sequence[str]]]) -> dict[str, int]:
    """Return the column of each role. An observer's role is their number."""
    roles: dict[str, int] = {}
    for index, column in enumerate(manifest.columns):
        key = column_key(column)
        if match := _LABEL_COLUMN.fullmatch(key):
            role = str(int(match[1] or 1))
        elif match := _MASK_COLUMN.fullmatch(key):
            role = "mask" if match[1] else "fov"
        elif key in SUBJECT_COLUMNS:
            role = "subject"
        elif key in ("split", "subset"):
            role = key
        elif role := next((role for role, name in _ANATOMY_COLUMNS.items() if name.fullmatch(key)), ""):
            if not any(formats.is_image_name(row[index]) for _, row in rows):
                continue  # Such as a grade of the disc.
        else:
            continue
        if (first := roles.setdefault(role, index)) != index:
            raise _same_columns(manifest, first, index)
    return roles


def _same_columns(manifest: Manifest, *indices: int) -> FabcError:
    names = " and ".join(repr(manifest.columns[index]) for index in indices)
    return FabcError(f"{manifest.name}: the columns {names} mean the same: rename one")
