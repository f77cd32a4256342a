"""Labels of arteries and veins and of the disc, wherever they lie among a data set's files."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from fabc_dask.sources.datasets.catalogue import Catalogue
from fabc_dask.sources.datasets.folders import (
    ARTERY_VEIN_WORDS,
    in_folder_of_images,
    pair_with_entries,
)
from fabc_dask.sources.decode import formats
from fabc_dask.sources.decode.labels import hold_discs, hold_types
from fabc_dask.sources.listing.walk import Source

_DISC_WORDS = r"(?:optic[ _-]?)?dis[ck]s?|od"
_KIND_OF_FILE = r"(?:[ _-]?(?:labels?|masks?|manuals?|annotations?|gt|seg))?"


class Kind(NamedTuple):
    """A name only makes a file a candidate, since `disc` may as well hold disc-centred photographs."""

    words: str
    holds: Callable[[Sequence[str]], bool]

    def part(self, sources: Sequence[Source]) -> tuple[list[Source], list[Source]]:
        """The labels of this kind, by the end of a folder's or the file's name, and the other files."""
        ending = re.compile(rf"(?:^|[ ._-])(?:{self.words}){_KIND_OF_FILE}$")
        candidates: dict[str, list[Source]] = defaultdict(list)
        for source in sources:
            names = formats.stem(source.name).lower().split("/")
            if any(map(ending.search, names)) and not in_folder_of_images(names[:-1]):
                candidates[source.name.rpartition("/")[0]].append(source)
        groups = (group for group in candidates.values() if self.holds([source.url for source in group]))
        found = [source for group in groups for source in group]
        urls = {source.url for source in found}
        return found, [source for source in sources if source.url not in urls]


ARTERY_VEIN, DISC = Kind(ARTERY_VEIN_WORDS, hold_types), Kind(_DISC_WORDS, hold_discs)
_SEVERAL_OBSERVERS = re.compile(r"(?<![a-z])(av[ _-]?\d|\d(st|nd|rd|th)[ _-]?av)(/|\.\w+$)")


def sort_out(sources: Sequence[Source]) -> tuple[list[Source], list[Source], list[Source]]:
    """The labels of arteries and veins, those of discs, and the other files."""
    discs, rest = DISC.part(sources)
    if any(_SEVERAL_OBSERVERS.search(source.name.lower()) for source in rest):
        return [], discs, rest  # They stay each observer's labels, and the first gives the types.
    types, rest = ARTERY_VEIN.part(rest)
    return types, discs, rest


def named_as(kind: Kind, sources: Sequence[Source]) -> list[Source]:
    """What a user means by naming a folder of `kind`. Of one with several kinds, that is only a part."""
    return kind.part(sources)[0] or list(sources)


def add_anatomy(catalogue: Catalogue, types: Sequence[Source], discs: Sequence[Source]) -> None:
    """Give each entry its labels of both kinds."""
    types_of, disc_of = (
        pair_with_entries(catalogue, sources, rf"(?:{kind.words}){_KIND_OF_FILE}")
        for kind, sources in ((ARTERY_VEIN, types), (DISC, discs))
    )
    catalogue.entries = [
        replace(entry, artery_vein=types_of.get(entry.name), disc=disc_of.get(entry.name))
        for entry in catalogue.entries
    ]
