"""python -m fabc_dask.rebuild RECIPE DATA OUT"""

import importlib
import logging
import tomllib
from pathlib import Path

import click
import cv2
import numpy as np
import torch

from fabc_dask.rebuild.data import Sets


@click.command()
@click.argument("recipe", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option("--steps", type=int, help="Train for this many steps, not the recipe's.")
@click.option("--hold-out", default=0, help="Leave out every Nth training image of each set, to score on.")
@click.option("--threads", default=1, help="Another number gives slightly different weights.")
def main(recipe: Path, data: Path, out: Path, steps: int | None, hold_out: int, threads: int) -> None:
    """Train the network of RECIPE on the public sets under DATA, and write its weights into OUT."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    settings = tomllib.loads(recipe.read_text()) | ({"steps": steps} if steps else {})
    name = settings.pop("network")
    network = importlib.import_module(f"fabc_dask.rebuild.{name}")
    out.mkdir(parents=True, exist_ok=True)
    checkpoint = out / f"{name}.partial.npz"
    weights = network.train(network.Recipe(**settings), Sets(data, hold_out), checkpoint)
    np.savez_compressed(out / f"{name}.npz", allow_pickle=False, **weights)
    checkpoint.unlink(missing_ok=True)


if __name__ == "__main__":
    main()
