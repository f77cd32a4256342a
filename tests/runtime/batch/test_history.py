"""Whatever happens to an archive and to its jobs, the table equals a plain model of it."""

import itertools
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from fabc_dask import remove
from fabc_dask.runtime import review
from tests.runtime.batch.fakes import assert_complete, killed_after, read_table, run, traces, without_children

PLACES = [f"{folder}/{name}.bmp" for folder in ("north", "south") for name in "abc"]
NAMES = st.sampled_from(PLACES)
KILLS = st.lists(st.integers(1, 25), max_size=2)


def pixels(photograph):
    return np.random.default_rng(photograph).integers(0, 250, (32, 32, 3), np.uint8)


class History(RuleBasedStateMachine):
    """All files have one size. `disk` says which photograph each holds, and `table` what the rows should."""

    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.archive, self.out = self.root / "archive", self.root / "out"
        self.disk, self.table, self.withdrawn, self.numbers = {}, {}, set(), itertools.count()
        self.patches = [without_children(), mock.patch.object(review, "write_report")]
        for patch in self.patches:
            patch.start()

    def teardown(self):
        try:
            self.rerun([])
        finally:
            for patch in self.patches:
                patch.stop()
            shutil.rmtree(self.root)

    def path(self, name):
        (self.archive / name).parent.mkdir(parents=True, exist_ok=True)
        return self.archive / name

    @initialize()
    def begin(self):
        for name in ("north/a.bmp", "north/b.bmp", "south/a.bmp", "stays.bmp"):
            self.add_or_replace(name)
        self.rerun([])

    @rule(name=NAMES)
    def add_or_replace(self, name):
        self.disk[name] = next(self.numbers)
        cv2.imwrite(self.path(name), pixels(self.disk[name]))

    @rule(old=NAMES, new=NAMES, how=st.sampled_from(["rename", "move to another disk", "copy", "swap"]))
    def shift(self, old, new, how):
        if old not in self.disk or old == new:
            return
        if how == "swap" and new in self.disk:
            self.path(new).rename(self.root / "aside")
            self.path(old).rename(self.path(new))
            (self.root / "aside").rename(self.path(old))
            self.disk[old], self.disk[new] = self.disk[new], self.disk[old]
            return
        (shutil.move if how == "rename" else shutil.copy2)(self.path(old), self.path(new))
        self.disk[new] = self.disk[old]
        if how != "copy":
            self.delete(old)

    @rule(name=NAMES)
    def delete(self, name):
        self.path(name).unlink(missing_ok=True)
        self.disk.pop(name, None)

    @precondition(lambda self: len(set(self.table.values())) > 1)
    @rule(data=st.data(), kills=KILLS)
    def withdraw(self, data, kills):
        others = [name for name in self.table if self.table[name] != self.table["stays.bmp"]]
        name = data.draw(st.sampled_from(sorted(others)))
        self.finish(lambda: remove(self.out, name), kills)
        self.withdrawn.add(self.table[name])
        self.table = {name: each for name, each in self.table.items() if each not in self.withdrawn}
        self.check()

    @rule(kills=KILLS)
    def rerun(self, kills):
        if not self.disk:
            return
        self.finish(lambda: run(self.archive, self.out, measurements=False), kills)
        present = {name: each for name, each in self.disk.items() if each not in self.withdrawn}
        arrived = [each for name, each in present.items() if self.table.get(name) != each]
        names = set(read_table(self.out).index)
        # A row stays when its file has gone, unless it went to another name. Of several copies, any may have.
        gone = {name: each for name, each in self.table.items() if name not in self.disk}
        for photograph in set(gone.values()):
            left = [name for name, each in self.table.items() if each == photograph != present.get(name)]
            stayed = [name for name in left if name in gone and name in names]
            replaced = sum(name in self.disk for name in left)
            assert len(left) - replaced - arrived.count(photograph) <= len(stayed)
            assert len(stayed) <= max(0, len(left) - arrived.count(photograph))
        self.table = present | {name: each for name, each in gone.items() if name in names}
        self.check()

    def finish(self, job, kills):
        for changes in kills:
            with killed_after(changes) as killed:
                job()
            if not killed:
                return
        job()

    def check(self):
        assert_complete(self.out, {name: pixels(each)[..., 1] < 100 for name, each in self.table.items()})
        firsts, table = {}, read_table(self.out)
        for name, duplicate_of in table["duplicate_of"].items():
            assert (duplicate_of or name) == firsts.setdefault(self.table[name], name)
        assert {str(path.relative_to(self.out)) for path in self.out.glob("masks/**/*.png")} == set(
            table["mask"]
        )
        assert len(list(self.out.glob("results.zarr/mask/c*"))) == len(table)
        absent = [name for name in PLACES if name not in self.table]
        assert traces(self.out, *absent) == []


TestHistory = History.TestCase
TestHistory.settings = settings(max_examples=8, stateful_step_count=14)
