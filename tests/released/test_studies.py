"""What release 0.1.0 finished of a study is not done again, and its stored features are read."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import fabc_dask
from fabc_dask.methods.registry import make_method
from fabc_dask.methods.sampling import InProportion
from fabc_dask.runtime import study
from fabc_dask.runtime.images import open_labelled
from fabc_dask.store.urls import absolute


def test_finished_folds_and_searches_need_no_cluster(released, monkeypatch):
    monkeypatch.delattr(study, "connect")
    model = Path("folds/models/fold-01.json")
    digest = fabc_dask.load_model(model).digest
    parameters = {"fov_diameter": 112, "samples": 3000, "rounds": 8}
    result = fabc_dask.crossval("eyes.zarr", method="fabc", folds=2, parameters=parameters, out="folds")
    assert result.models[1].digest == fabc_dask.load_model(model).digest == digest
    grid, parameters = {"share": [0.08, 0.12]}, {"fov_diameter": 112}
    found = fabc_dask.search("eyes.zarr", method="bankhead", grid=grid, parameters=parameters, out="search")
    assert len(found.test.images) == 2


def test_stored_features_give_the_samples_that_computed_ones_do(released, client, caplog):
    method = make_method("fabc", {"fov_diameter": "native"})
    dataset = fabc_dask.open_dataset("featured.zarr")
    # The store has no labels, so its fields of view stand in for them.
    dataset = dataset.assign(label=dataset["fov"].expand_dims("observer", 1), labelled=~dataset["labelled"])
    images, values = open_labelled(dataset, None), []
    for path in (None, absolute("featured.zarr")):
        given = replace(images, stores=[images.stores[0]._replace(path=path)])
        with study.open_study([given], None) as opened:
            drawn = opened.training(given, [()], 2).sample(method, InProportion(500, 2))
            values.append(np.concatenate([part.values for part in client.gather(drawn)]))
    assert caplog.text.count("stored features of 2 of 2") == 1
    assert np.isclose(*values, atol=1e-4).mean() > 0.999  # Another processor rounds otherwise.
