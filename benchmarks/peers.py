"""LightGBM and XGBoost, set to fit the same 100 stumps on 255 bins."""

from typing import Any

import lightgbm
import numpy as np
import xgboost
import xgboost.dask
from distributed import Client

ROUNDS = 100
LIGHTGBM = {"objective": "binary", "num_leaves": 2, "max_bin": 255, "verbose": -1}
XGBOOST = {"objective": "binary:logistic", "max_depth": 1, "max_bin": 256, "tree_method": "hist"}


def fit_lightgbm(values: np.ndarray, labels: np.ndarray, threads: int, layout: str) -> None:
    """`layout` is `row` or `col`. Naming it saves LightGBM the time that it spends trying both."""
    settings = {**LIGHTGBM, "num_threads": threads, f"force_{layout}_wise": True}
    lightgbm.train(settings, lightgbm.Dataset(values, labels), ROUNDS)


def fit_xgboost(values: np.ndarray, labels: np.ndarray, threads: int) -> None:
    xgboost.train(
        {**XGBOOST, "nthread": threads}, xgboost.QuantileDMatrix(values, labels, nthread=threads), ROUNDS
    )


def fit_dask_lightgbm(client: Client, values: Any, labels: Any, layout: str) -> None:
    settings = {**LIGHTGBM, f"force_{layout}_wise": True}
    lightgbm.DaskLGBMClassifier(client=client, n_estimators=ROUNDS, **settings).fit(values, labels)


def fit_dask_xgboost(client: Client, values: Any, labels: Any) -> None:
    samples = xgboost.dask.DaskQuantileDMatrix(client, values, labels)
    loopback = xgboost.collective.Config(tracker_host_ip="127.0.0.1")
    xgboost.dask.train(client, XGBOOST, samples, ROUNDS, coll_cfg=loopback)
