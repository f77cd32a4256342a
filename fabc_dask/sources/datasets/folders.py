"""A user's own folders of images, labels and masks, paired by name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fabc_dask.errors import FabcError
from fabc_dask.sources.datasets.catalogue import MASKS_ARE_LABELS, Catalogue, Entry, fold_split
from fabc_dask.sources.decode import formats
from fabc_dask.sources.decode.labels import hold_vessels
from fabc_dask.sources.listing.walk import Source

_IMAGE_WORDS = r"images?|imgs?|photos?|photographs?|originals?|fundus|raw"
ARTERY_VEIN_WORDS = r"a[ _-]?v|arter(?:y|ies)[ _-]?(?:and[ _-]?)?veins?"
_LABEL_WORDS = (
    r"labels?|manuals?|annotations?|ground[ _-]?truths?|gt|vessels?|segmentations?|segs?|targets?|av"
    r"|av[ _-]?manual"
    r"|vessel[ _-]?(?:masks?|labels?|maps?)|observers?|graders?|ho"
)
_MASK_WORDS = r"masks?|fovs?|(?:fov|roi)[ _-]?masks?|rois?"
_LABEL = rf"(?:(?P<ordinal>\d)(?:st|nd|rd|th)[ _-]?)?(?:{_LABEL_WORDS})(?:[ _-]?(?P<number>\d))?"
_SPLIT_WORDS = r"train|training|test|testing|val|valid|validation|dev|holdout"
_ROLE_FOLDER = re.compile(
    rf"(?:(?P<before>{_SPLIT_WORDS})[ _-]?)?"
    rf"(?:(?P<image>{_IMAGE_WORDS})|(?P<mask>{_MASK_WORDS})|(?P<label>{_LABEL}))"
    rf"(?:[ _-]?(?P<after>{_SPLIT_WORDS}))?"
)
_FOV_WORD = re.compile(r"(?<![a-z])(fov|roi)(s|masks?)?(?![a-z])")
_NAMED_OBSERVER = re.compile(rf"(?:{_LABEL_WORDS})[ _-]\w+")
_COMPANION_SUFFIX = re.compile(rf"[ ._-]+(?:{_LABEL}|{_MASK_WORDS}|{formats.IMAGE_SUFFIX_PATTERN})$")
_ROLE_SUFFIX = re.compile(rf"[ ._-](?:{_LABEL}|(?P<mask>{_MASK_WORDS}))$")
_OBSERVER_SUFFIX = re.compile(
    rf"[ ._-](?:(\d)(?:st|nd|rd|th)[ _-]?(?:{_LABEL_WORDS})|(?:{_LABEL_WORDS})(\d))$"
)
_COMPANION_PREFIX = re.compile(rf"^(?:{_LABEL_WORDS}|{_MASK_WORDS})[ ._-]+")
_IMAGE_AFFIX = re.compile(rf"[ ._-]+(?:{_IMAGE_WORDS}|training|test)$|^(?:{_IMAGE_WORDS})[ ._-]+")
_FILES_NAMED = 10


class Placed(NamedTuple):
    """A file, with its path stripped of the folder that gives its role, and of its extension."""

    source: Source
    path: str


def find_in_folders(
    sources: Sequence[Source], labels: Sequence[Sequence[Source]], masks: Sequence[Source] | None
) -> Catalogue:
    """Pair images with labels and masks: those given, or else those in folders named for their role."""
    images, observers, fov_masks, others = _by_role(sources)
    notes = []
    if images:
        notes = [f"{name}: passed over, not in a folder of images or labels" for name in _few_names(others)]
    else:
        images, labels_beside, masks_beside = _side_by_side(others)
        observers += [labels_beside] if labels_beside else []
        fov_masks += masks_beside
    if not images:
        raise FabcError("it holds labels or masks, but no images")
    unsure = [file for file in fov_masks if not _FOV_WORD.search(file.source.name.lower())]
    if not labels and hold_vessels([file.source.url for file in unsure]):
        notes.append(MASKS_ARE_LABELS)
        observers.append(unsure)
        fov_masks = [file for file in fov_masks if _FOV_WORD.search(file.source.name.lower())]
    if labels:
        observers = [list(map(_place, folder)) for folder in labels]
    if masks is not None:
        fov_masks = list(map(_place, masks))
    observers = [group for folder in observers for group in _by_observer(folder)]
    index = _Index(images)
    paired = [index.pair(group, notes) for group in (fov_masks, *observers)]
    entries = [
        Entry(
            image.path,
            image.source.url,
            tuple(observer.get(image.path) for observer in paired[1:]),
            paired[0].get(image.path),
            _split_of(image.path),
        )
        for image in images
    ]
    return Catalogue("folders", entries, notes)


def pair_with_vessels(
    vessels: Sequence[Source], photographs: Sequence[Source], fovs: Sequence[Source]
) -> dict[str, tuple[str | None, str | None]]:
    """By the URL of a vessel mask, those of its photograph and its field-of-view mask, where it has them."""
    anchors = list(map(_place, photographs)) or [
        Placed(source, _COMPANION_SUFFIX.sub("", path.lower())) for source, path in map(_place, fovs)
    ]
    index, urls = _Index(anchors), {path: source.url for source, path in anchors if photographs}
    masks, fov_masks = (index.pair(list(map(_place, group)), []) for group in (vessels, fovs))
    return {url: (urls.get(path), fov_masks.get(path)) for path, url in masks.items()}


def pair_with_entries(catalogue: Catalogue, labels: Sequence[Source], words: str) -> dict[str, str]:
    """By an entry's name, the URL of its label, whose folder or suffix may be one of the pattern `words`."""

    def place(source: Source) -> Placed:
        *folders, name = formats.stem(source.name).split("/")
        if catalogue.layout != "folders":  # A public set's names have no folders.
            folders = []
        for depth, folder in enumerate(folders):
            if (match := _ROLE_FOLDER.fullmatch(folder.lower())) and not match["image"]:
                folders[depth] = match["before"] or match["after"] or ""
            elif re.search(rf"(?:^|[ ._-])(?:{words})$", folder.lower()):
                folders[depth] = _split_of(re.sub(r"[ ._-]", "/", folder) + "/")
        return Placed(source, "/".join([*filter(None, folders), name]))

    images = [Placed(Source(entry.name, entry.photograph, "", {}), entry.name) for entry in catalogue.entries]
    suffix = re.compile(rf"[ ._-]+(?:{words})$|{_COMPANION_SUFFIX.pattern}")
    return _Index(images, suffix).pair(list(map(place, labels)), catalogue.notes) if labels else {}


def in_folder_of_images(folders: Sequence[str]) -> bool:
    """Whether the last of these folders, in lower case, that is named for a role is named for images."""
    roles = list(filter(None, map(_ROLE_FOLDER.fullmatch, folders)))
    return bool(roles and roles[-1]["image"])


def _few_names(files: Sequence[Placed]) -> Iterator[str]:
    """Each file's name, but one line for a folder of many, such as a set's labels of lesions."""
    by_folder: dict[str, list[str]] = defaultdict(list)
    for source, _ in files:
        by_folder[source.name.rpartition("/")[0]].append(source.name)
    for folder, names in by_folder.items():
        yield from names if len(names) <= _FILES_NAMED else [f"{len(names)} files in {folder or '.'}"]


def _place(source: Source) -> Placed:
    return Placed(source, formats.stem(source.name))


def _by_role(
    sources: Sequence[Source],
) -> tuple[list[Placed], list[list[Placed]], list[Placed], list[Placed]]:
    """Sort files into images, each observer's labels, masks and the rest."""
    images: list[Placed] = []
    masks: list[Placed] = []
    others: list[Placed] = []
    observers: dict[tuple[int, str], list[Placed]] = defaultdict(list)
    for source in sources:
        *folders, name = formats.stem(source.name).split("/")
        words = [folder.lower() for folder in folders]
        roles = [
            (depth, match) for depth, word in enumerate(words) if (match := _ROLE_FOLDER.fullmatch(word))
        ]
        named = [depth for depth, word in enumerate(words) if _NAMED_OBSERVER.fullmatch(word)]
        if roles:
            depth, match = roles[-1]
            folders[depth] = match["before"] or match["after"] or ""
            if match["label"]:
                for outer, above in roles[:-1]:  # As in labels/vessels.
                    folders[outer] = "" if above[0] == "labels" else folders[outer]
                group = observers[int(match["ordinal"] or match["number"] or 1), ""]
            else:
                group = images if match["image"] else masks
        elif named:  # labels-ah, after any that are numbered
            group = observers[10, words[named[-1]]]
            folders[named[-1]] = ""
        else:
            group = others
        group.append(Placed(source, "/".join([*filter(None, folders), name])))
    return images, [observers[key] for key in sorted(observers)], masks, others


def _side_by_side(files: Sequence[Placed]) -> tuple[list[Placed], list[Placed], list[Placed]]:
    """Sort files that share a folder, such as a.jpg, a_label.png and a_mask.png, by their suffixes."""
    images: list[Placed] = []
    labels: list[Placed] = []
    masks: list[Placed] = []
    paths = {_IMAGE_AFFIX.sub("", file.path.lower()) for file in files}
    for file in files:
        match = _ROLE_SUFFIX.search(file.path.lower())
        if match and _IMAGE_AFFIX.sub("", match.string[: match.start()]) in paths:
            (masks if match["mask"] else labels).append(file)
        else:
            images.append(file)
    return images, labels, masks


def _by_observer(labels: Sequence[Placed]) -> list[list[Placed]]:
    """Divide one folder's labels by suffixes such as _manual1 and _2ndHO."""
    groups: dict[str, list[Placed]] = defaultdict(list)
    for label in labels:
        match = _OBSERVER_SUFFIX.search(label.path.lower())
        groups[match[1] or match[2] if match else "1"].append(label)
    return [groups[number] for number in sorted(groups)]


def _split_of(path: str) -> str:
    words = (fold_split(folder) for folder in path.split("/")[:-1])
    return next((word for word in words if re.fullmatch(_SPLIT_WORDS, word)), "")


def _key(path: str) -> tuple[str, str]:
    *folders, name = unicodedata.normalize("NFC", path).casefold().split("/")
    return "/".join(map(fold_split, folders)), name


class _Index:
    """Images by name, so that each label finds its own with a few look-ups."""

    def __init__(self, images: Sequence[Placed], suffix: re.Pattern[str] = _COMPANION_SUFFIX) -> None:
        self._suffix = suffix
        self._exact: dict[tuple[str | None, str], list[Placed]] = defaultdict(list)
        self._loose: dict[tuple[str | None, str], list[Placed]] = defaultdict(list)
        paths: dict[str, Placed] = {}
        for image in images:
            if (first := paths.setdefault(image.path, image)) is not image:
                raise FabcError(f"{first.source.name} and {image.source.name} have one name: rename one")
            folder, name = _key(image.path)
            for scope in (folder, None):
                self._exact[scope, name].append(image)
                self._loose[scope, _IMAGE_AFFIX.sub("", name)].append(image)

    def pair(self, companions: Sequence[Placed], notes: list[str]) -> dict[str, str]:
        """Return the URL of each image's companion, by the image's path."""
        chosen: dict[str, Source] = {}
        for source, path in companions:
            images = next(filter(None, self._candidates(path)), None)
            if not images:
                notes.append(f"{source.name}: has no image")
            elif len(images) > 1:
                first, second = (image.source.name for image in images[:2])
                raise FabcError(f"{source.name} could belong to {first} or to {second}: use a manifest")
            elif (rival := chosen.setdefault(images[0].path, source)) is not source:
                raise FabcError(
                    f"{rival.name} and {source.name} both match {images[0].source.name}: give each observer "
                    "a folder (labels1, labels2), or use a manifest"
                )
        return {path: source.url for path, source in chosen.items()}

    def _candidates(self, path: str) -> Iterator[list[Placed] | None]:
        folder, name = _key(path)
        names = [name]
        while (shorter := self._suffix.sub("", names[-1])) != names[-1]:
            names.append(shorter)
        names.append(_COMPANION_PREFIX.sub("", names[-1]))
        # A flat folder of labels may serve nested images, but test/1 is never the label of training/1.
        for scope in (folder,) if folder else (folder, None):
            for table in (self._exact, self._loose):
                yield from (table.get((scope, name)) for name in names)
