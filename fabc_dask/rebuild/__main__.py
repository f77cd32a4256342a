"""python -m fabc_dask.rebuild RECIPE DATA OUT"""

import importlib
import logging
import math
import tomllib
from pathlib import Path

import click
import cv2
import numpy as np
import torch

from fabc_dask.rebuild.data import Sets
from fabc_dask.rebuild.fitting import Run


@click.command()
@click.argument("recipe", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option("--steps", type=int, help="Train for this many steps, not the recipe's.")
@click.option("--hold-out", default=0, help="Leave out every Nth training image of each set, to score on.")
@click.option("--minutes", default=math.inf, help="Take fewer steps, if need be, to train in this time.")
@click.option("--threads", default=1, help="How many threads train, and prepare examples.")
@click.option("--resume", type=click.Path(exists=True, dir_okay=False), help="Go on from these weights.")
def main(
    recipe: Path,
    data: Path,
    out: Path,
    steps: int | None,
    hold_out: int,
    minutes: float,
    threads: int,
    resume: str | None,
) -> None:
    """Train the network of RECIPE on the public sets under DATA, and write its weights into OUT.

    The recipe's teacher must be in OUT already. A GPU is used if there is one.
    """
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    run = Run(threads, 60 * minutes, dict(np.load(resume)) if resume else None, out, device)
    torch.set_num_threads(threads if device == "cpu" else 1)
    cv2.setNumThreads(1)
    settings = tomllib.loads(recipe.read_text()) | ({"steps": steps} if steps else {})
    network = importlib.import_module(f"fabc_dask.rebuild.{settings.pop('network')}")
    out.mkdir(parents=True, exist_ok=True)
    weights = network.train(network.Recipe(**settings), Sets(data, hold_out), run)
    np.savez_compressed(out / f"{recipe.stem}.npz", allow_pickle=False, **weights)


if __name__ == "__main__":
    main()
