import numpy as np

from fabc_dask.boosting.executor import SerialExecutor
from fabc_dask.boosting.shards import Samples


def draw_groups(seed, groups=6, size=400, features=11, levels=None):
    """With `levels`, each feature takes so few values that every threshold is a bin edge."""
    rng = np.random.default_rng(seed)
    parts = []
    for _ in range(groups):
        values = rng.normal(size=(size, features)).astype(np.float32)
        labels = values[:, 0] * values[:, 1] + values[:, 2] - values[:, -1] + rng.normal(size=size) / 2 > 1
        if levels:
            values = np.clip(np.rint(values * levels / 3), -levels / 2, levels / 2)
        parts.append(Samples(values, labels, values))
    return parts


def pooled(parts):
    return np.concatenate([part.values for part in parts]), np.concatenate([part.labels for part in parts])


class UnreliableExecutor(SerialExecutor):
    """Splits the samples into shards, then loses a shard's state or repeats a call at random."""

    def __init__(self, shards, seed):
        self.shards, self.rng = shards, np.random.default_rng(seed)

    def merge(self, function, parts):
        order = self.rng.permutation(len(parts))
        return [function([parts[i] for i in share]) for share in np.array_split(order, self.shards)]

    def add_up(self, function, shards, *args):
        for shard in shards:
            if (luck := self.rng.random()) < 0.1:
                shard.position = shard.state = None
            elif luck < 0.2:
                function(shard, *args)
        return super().add_up(function, shards, *args)
