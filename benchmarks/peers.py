"""LightGBM and XGBoost, set to fit 100 stumps on 255 bins. Each fit returns a function that gives margins."""

from collections.abc import Callable
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import xgboost
import xgboost.dask
from distributed import Client

ROUNDS = 100
# At their default rates, 100 stumps are too few. The rate costs no time.
LIGHTGBM = {"objective": "binary", "num_leaves": 2, "max_bin": 255, "learning_rate": 0.5, "verbose": -1}
XGBOOST = {"objective": "binary:logistic", "max_depth": 1, "max_bin": 256, "tree_method": "hist", "eta": 0.5}

Margins = Callable[[np.ndarray], np.ndarray]


def lightgbm_settings(threads: int, layout: str) -> dict[str, Any]:
    """`layout` is `row` or `col`. Naming it saves LightGBM the time that it spends trying both."""
    return {**LIGHTGBM, "num_threads": threads, f"force_{layout}_wise": True}


def bin_for_lightgbm(values: np.ndarray, labels: np.ndarray, threads: int, layout: str) -> lightgbm.Dataset:
    return lightgbm.Dataset(values, labels, params=lightgbm_settings(threads, layout)).construct()


def fit_lightgbm(binned: lightgbm.Dataset, threads: int, layout: str) -> Margins:
    return partial(lightgbm.train(lightgbm_settings(threads, layout), binned, ROUNDS).predict, raw_score=True)


def fit_xgboost(values: np.ndarray, labels: np.ndarray, threads: int) -> Margins:
    samples = xgboost.QuantileDMatrix(values, labels, nthread=threads)
    booster = xgboost.train({**XGBOOST, "nthread": threads}, samples, ROUNDS)
    return partial(booster.inplace_predict, predict_type="margin")


def fit_dask_lightgbm(client: Client, values: Any, labels: Any, layout: str) -> Margins:
    settings = {**LIGHTGBM, f"force_{layout}_wise": True}
    fitted = lightgbm.DaskLGBMClassifier(client=client, n_estimators=ROUNDS, **settings).fit(values, labels)
    return partial(fitted.booster_.predict, raw_score=True)


def fit_dask_xgboost(client: Client, values: Any, labels: Any) -> Margins:
    samples = xgboost.dask.DaskQuantileDMatrix(client, values, labels)
    loopback = xgboost.collective.Config(tracker_host_ip="127.0.0.1")
    booster = xgboost.dask.train(client, XGBOOST, samples, ROUNDS, coll_cfg=loopback)["booster"]
    return partial(booster.inplace_predict, predict_type="margin")
