"""What a labelled data set holds: its files and how they belong together."""

import re
import unicodedata
from dataclasses import dataclass, field

MASKS_ARE_LABELS = "the masks show vessels, not fields of view, so they are taken as labels"

_SPLITS = {"train": "training", "training": "training", "test": "test", "testing": "test"}
_SUBSETS = {
    **dict.fromkeys(("normal", "control"), "healthy"),
    **dict.fromkeys(("dr", "diabetic retinopathy", "diabetic_retinopathy"), "diabetic"),
    "glaucomatous": "glaucoma",
}


@dataclass(frozen=True)
class Entry:
    """One photograph and the URLs that go with it. `labels` is by observer, with None for a missing one."""

    name: str
    photograph: str
    labels: tuple[str | None, ...] = ()
    fov_mask: str | None = None
    split: str = ""
    subject: str = ""
    subset: str = ""
    artery_vein: str | None = None
    disc: str | None = None


@dataclass
class Catalogue:
    """A data set's entries, sorted by name, and what the user must be told about its files."""

    layout: str
    entries: list[Entry]
    notes: list[str] = field(default_factory=list)


def fold_split(word: str) -> str:
    """Return "training" or "test" for their usual spellings, and any other word in lower case."""
    word = unicodedata.normalize("NFKC", word).strip().rstrip(".").lower()
    return _SPLITS.get(re.sub(r"[ _-]?(set|data)$", "", word), word)


def fold_subset(word: str) -> str:
    word = word.strip().lower()
    return _SUBSETS.get(word, word)
