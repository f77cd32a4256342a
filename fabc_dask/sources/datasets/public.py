"""The public data sets, recognised by the names that their authors gave to files and folders."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fabc_dask.errors import FabcError, ImageError
from fabc_dask.sources.datasets.catalogue import Catalogue, Entry
from fabc_dask.sources.decode import formats
from fabc_dask.sources.decode.photograph import read_photograph
from fabc_dask.sources.listing.walk import Source

Facts = tuple[str, str, str]  # split, subject, subset


class Layout(NamedTuple):
    """Patterns for the end of a path without its extension. `key` is what an image's files share."""

    name: str
    photograph: str
    observers: tuple[str, ...]
    fov_mask: str
    facts: Callable[[re.Match[str]], Facts]


def _drive(match: re.Match[str]) -> Facts:
    return match["split"], "", ""


def _chase(match: re.Match[str]) -> Facts:
    return "training" if int(match["child"]) <= 4 else "test", match["child"], ""


def _hrf(match: re.Match[str]) -> Facts:
    subset = {"h": "healthy", "dr": "diabetic", "g": "glaucoma"}[match["group"]]
    return "training" if int(match["number"]) <= 5 else "test", "", subset


def _aria(match: re.Match[str]) -> Facts:
    subset = {"a": "amd", "c": "healthy", "d": "diabetic"}[match["group"]]
    return "", f"aria_{match['group']}_{match['subject']}", subset


_DRIVE = r"(?P<key>0[1-9]|[1-3]\d|40)"
_STARE = r"(?P<key>im0[0-4]\d\d)"
_CHASE = r"(?P<key>image_(?P<child>0[1-9]|1[0-4])[lr])"
_HRF = r"(?P<key>(?P<number>0[1-9]|1[0-5])_(?P<group>h|dr|g))"
_ARIA = r"(?P<key>(?:\(\d+\))?aria_(?P<group>[acd])_?(?P<subject>\d+)(?:_[ab])?(?:_\d+)*)"
_NEVER = r"(?!)"
_HRF_COUNT, _HRF_SHAPE = 45, (2336, 3504, 3)

LAYOUTS = (
    Layout(
        "DRIVE",
        rf"(?=(?:0.|1.|20)_test|(?!20)[234]._training){_DRIVE}_(?P<split>training|test)",
        (rf"{_DRIVE}_manual1", rf"{_DRIVE}_manual2"),
        rf"{_DRIVE}_(?:training|test)_mask",
        _drive,
    ),
    Layout("STARE", _STARE, (rf"{_STARE}\.ah", rf"{_STARE}\.vk"), _NEVER, lambda _: ("", "", "")),
    Layout("CHASE_DB1", _CHASE, (rf"{_CHASE}_1stho", rf"{_CHASE}_2ndho"), _NEVER, _chase),
    Layout(
        "HRF",
        rf"(?:images|healthy|glaucoma|diabetic_retinopathy)/{_HRF}",
        (rf"(?:manual1|\w+_manualsegm)/{_HRF}",),
        rf"{_HRF}_mask",
        _hrf,
    ),
    Layout("ARIA", _ARIA, (rf"{_ARIA}_?bdp", rf"{_ARIA}_?bss"), _NEVER, _aria),
)
# ARIA's optic disc and fovea marks come with it, and are no vessel labels.
_EXTRAS = re.compile(r"markup_?disc_?fovea/")


def find_public(sources: Sequence[Source]) -> Catalogue | None:
    """Return the public set that these files are, if every one of them has a place in it."""
    extras = [source for source in sources if _EXTRAS.search(source.name.lower())]
    sources = [source for source in sources if not _EXTRAS.search(source.name.lower())]
    for layout in LAYOUTS:
        if catalogue := _match(layout, sources):
            catalogue.notes += [f"{source.name}: passed over, not a vessel label" for source in extras]
            return catalogue
    return None


def _match(layout: Layout, sources: Sequence[Source]) -> Catalogue | None:
    roles = (layout.photograph, layout.fov_mask, *layout.observers)
    patterns = [re.compile(rf"(?:^|/)(?:{pattern})$") for pattern in roles]
    found: list[dict[str, list[Source]]] = [defaultdict(list) for _ in roles]
    facts, strangers = {}, []
    for source in sources:
        path = formats.stem(source.name).lower().replace(" ", "")
        for role, pattern in enumerate(patterns):
            if match := pattern.search(path):
                found[role][match["key"]].append(source)
                if role == 0:
                    facts[match["key"]] = layout.facts(match)
                break
        else:
            strangers.append(source)
            if len(strangers) > len(sources) // 10:  # a stray figure or two may lie in a download
                return None
    photographs, masks, *observers = found
    if not photographs or not _is_genuine(layout, photographs, any(observers), bool(masks), strangers):
        return None
    while observers and not observers[-1]:
        observers.pop()
    entries = [
        Entry(
            formats.stem(copies[0].name.rpartition("/")[2]),
            str(_one(copies)),
            tuple(_one(observer.get(key)) for observer in observers),
            _one(masks.get(key)),
            *facts[key],
        )
        for key, copies in photographs.items()
    ]
    notes = [f"{source.name}: passed over, not a part of {layout.name}" for source in strangers]
    for group in (masks, *observers):
        notes += [f"{group[key][0].name}: has no image" for key in group if key not in photographs]
    return Catalogue(layout.name, entries, notes)


def _is_genuine(
    layout: Layout,
    photographs: dict[str, list[Source]],
    labelled: bool,
    masked: bool,
    strangers: list[Source],
) -> bool:
    """Tell the set itself from a user's folder whose names merely resemble it."""
    folders = {copies[0].name.rpartition("/")[0] for copies in photographs.values()}
    if any(source.name.rpartition("/")[0] in folders - {""} for source in strangers):
        return False
    if layout.name == "HRF":  # anyone might write 01_h, so a part of the set must also have its size
        return labelled and (
            len(photographs) == _HRF_COUNT or _has_hrf_shape(photographs[min(photographs)][0])
        )
    return labelled or (masked and all(len(copies) == 1 for copies in photographs.values()))


def _has_hrf_shape(photograph: Source) -> bool:
    try:
        return read_photograph(photograph.url).shape == _HRF_SHAPE
    except ImageError:
        return False


def _one(copies: list[Source] | None) -> str | None:
    if not copies:
        return None
    # STARE unzipped beside its originals is one file twice.
    first, *others = sorted(copies, key=lambda source: source.name)
    for other in others:
        if other.name != first.name + ".gz":
            raise FabcError(f"{first.name} and {other.name} are the same file of the data set: keep one")
    return first.url
