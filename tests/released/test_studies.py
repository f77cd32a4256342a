"""What release 0.1.0 finished of a study is not done again, and its stored features are read."""

from pathlib import Path

import numpy as np

import fabc_dask
from fabc_dask.runtime import study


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


def test_stored_features_are_read_and_give_the_model_of_computed_ones(released, client, caplog):
    settings = {"method": "fabc", "parameters": {"fov_diameter": "native", "rounds": 3}}
    computed = fabc_dask.train(fabc_dask.open_dataset("featured.zarr"), **settings).fitted
    assert "stored features" not in caplog.text
    read = fabc_dask.train("featured.zarr", **settings).fitted
    assert "stored features of 2 of 2" in caplog.text
    assert read.feature_names == computed.feature_names
    # Another processor than the one that wrote them may round otherwise.
    np.testing.assert_allclose(read.stumps.cuts, computed.stumps.cuts, rtol=1e-3)
