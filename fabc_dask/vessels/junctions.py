"""Tell crossings from branchings, and say which of a junction's arms are one vessel.

Path i of the skeleton has the arms 2i, at its start, and 2i + 1. A crossing thins to one junction of four
arms or, if it is oblique, to two junctions with a bridge between them.
"""

import cmath
import math
from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fabc_dask.imaging.vessel_types import ARTERY, VEIN
from fabc_dask.vessels.curves import Points, Reals
from fabc_dask.vessels.skeleton import Positions

KINDS = END, BRANCHING, CROSSING, CONTACT, DISC = "end", "branching", "crossing", "contact", "disc"

# How far a vessel may bend through a crossing: with an artery and a vein, of unknown types, or of one type.
BEND_UNLIKE, BEND_UNKNOWN, BEND_ALIKE = map(math.radians, (100, 55, 35))
CHANGE_OF_TYPE = math.radians(25)  # Counts as so much bend.
LONGEST_BRIDGE = 14  # Radii of the vessel there.
ONE_JUNCTION = 3  # Traced pixels.
MOST_ARMS = 6

Pair = tuple[int, int]


class Arms(NamedTuple):
    """For each arm: its junction or -1, its tip, the radius there, and a point, direction and type on it."""

    junctions: Positions
    tips: Points
    radii: Reals
    anchors: Points
    directions: Points  # Away from the tip.
    types: Positions


class Untangled:
    """`partners` has each arm's continuation, or -1, and then `nodes` has the node at which it ends.

    `places` and `kinds` are those of the nodes. `bridges` are the paths that lie inside a junction.
    """

    def __init__(self, arms: Arms, lengths: Reals) -> None:
        self._tips, self._anchors, self._directions, self._types = (
            each.tolist() for each in (arms.tips, arms.anchors, arms.directions, arms.types)
        )
        self.partners, self.nodes = [-1] * len(arms.tips), [-1] * len(arms.tips)
        self.places: list[complex] = []
        self.kinds: list[str] = []
        self.bridges: list[int] = []
        for arm in np.flatnonzero(arms.junctions < 0).tolist():
            self._end_at(END, [arm])
        for group in self._joined_by_bridges(arms, lengths):
            self._settle(group)

    def _joined_by_bridges(self, arms: Arms, lengths: Reals) -> list[list[int]]:
        junctions, groups = arms.junctions.tolist(), defaultdict(list)
        for arm in np.flatnonzero(arms.junctions >= 0).tolist():
            groups[junctions[arm]].append(arm)
        short = lengths < LONGEST_BRIDGE * arms.radii.reshape(-1, 2).max(axis=1)
        candidates = np.flatnonzero(short & (arms.junctions.reshape(-1, 2) >= 0).all(axis=1))
        for path in candidates[np.argsort(lengths[candidates], kind="stable")].tolist():
            here, there = junctions[2 * path : 2 * path + 2]
            near, far = ([arm for arm in groups[each] if arm // 2 != path] for each in (here, there))
            if lengths[path] <= ONE_JUNCTION or here == there or self._cross_over(near, far):
                self.bridges.append(path)
                del groups[there]
                groups[here] = near if here == there else near + far
                for arm in far:
                    junctions[arm] = here
        return [group for group in groups.values() if group]

    def _cross_over(self, near: list[int], far: list[int]) -> bool:
        return len(near) == len(far) == 2 and bool(self._crossing([(a, b) for a in near for b in far]))

    def _crossing(self, pairs: list[Pair]) -> tuple[Pair, Pair] | None:
        """The two of `pairs` that are most like vessels that cross, if any are."""
        bends = {pair: bend for pair in pairs if (bend := self._bend(*pair)) < BEND_UNLIKE}
        best, least = None, 1.0
        for one, other in combinations(bends, 2):
            if len({*one, *other}) == 4:
                a, b, c, d = (self._types[arm] for arm in one + other)
                limit = BEND_UNKNOWN
                if a and c and a == b and c == d:
                    limit = BEND_ALIKE if a == c else BEND_UNLIKE
                if (cost := max(bends[one], bends[other]) / limit) < 1 and (
                    total := (cost + min(bends[one], bends[other]) / limit) / 2
                ) < least:
                    best, least = (one, other), total
        return best

    def _bend(self, one: int, other: int) -> float:
        """The turn from one arm onto the line between the two, and from that onto the other."""
        line, directions = (self._anchors[other] - self._anchors[one]).conjugate(), self._directions
        turns = abs(cmath.phase(-directions[one] * line)) + abs(cmath.phase(directions[other] * line))
        return turns + CHANGE_OF_TYPE * (self._types[one] * self._types[other] == ARTERY * VEIN)

    def _settle(self, group: list[int]) -> None:
        crossing = self._crossing(list(combinations(group, 2))) if 4 <= len(group) <= MOST_ARMS else None
        if crossing:
            vessels = [list(pair) for pair in crossing]
            for arm in sorted(set(group) - {*crossing[0], *crossing[1]}):
                min(vessels, key=lambda arms: self._misfit(arm, arms)).append(arm)
        else:
            types = [self._types[arm] for arm in group]
            commonest = max(types, key=lambda each: (each > 0, types.count(each)))
            by_type = defaultdict(list)
            for arm, each in zip(group, types, strict=True):
                by_type[each or commonest].append(arm)
            vessels = list(by_type.values())
        if len(vessels) > 1 and min(map(len, vessels)) > 1:
            self._add_node(CROSSING, group)
        for arms in vessels:
            if len(arms) == 2:
                self.partners[arms[0]], self.partners[arms[1]] = arms[::-1]
            else:
                self._end_at(BRANCHING if len(arms) > 2 else CONTACT if len(vessels) > 1 else END, arms)

    def _misfit(self, arm: int, vessel: list[int]) -> tuple[bool, float]:
        return self._types[arm] != self._types[vessel[0]], min(self._bend(arm, other) for other in vessel)

    def _end_at(self, kind: str, arms: list[int]) -> None:
        for arm in arms:
            self.nodes[arm] = len(self.kinds)
        self._add_node(kind, arms)

    def _add_node(self, kind: str, arms: list[int]) -> None:
        self.kinds.append(kind)
        self.places.append(sum(self._tips[arm] for arm in arms) / len(arms))

    def chains(self) -> list[list[int]]:
        """Each stretch of vessel from node to node, as the arms by which it enters its paths."""
        done, chains = set(self.bridges), []
        # What no node leads to is a ring, which is opened anywhere.
        for arm in sorted(range(len(self.nodes)), key=lambda arm: self.nodes[arm] < 0):
            chain = []
            while arm >= 0 and arm // 2 not in done:
                done.add(arm // 2)
                chain.append(arm)
                arm = self.partners[arm ^ 1]
            if chain:
                chains.append(chain)
                if self.nodes[chain[0]] < 0:
                    self._end_at(END, [chain[0], chain[-1] ^ 1])
        return chains
