"""python -m fabc_dask.rebuild.roster RECIPES DATA OUT

Lists the photographs whose labels the networks learned, so that none is scored on them.
"""

import json
import tomllib
from functools import cache
from pathlib import Path

import click

from fabc_dask.methods.model import Model, TrainingImage
from fabc_dask.methods.registry import make_method
from fabc_dask.rebuild.data import Sets
from fabc_dask.sources.decode.photograph import read_photograph
from fabc_dask.store.dataset import pixel_digest
from fabc_dask.store.models import model_bytes

# For each network, the recipe that names the sets that observers labelled, and where.
_SETS = {
    "vessels": ("vessels_teacher", "shares"),
    "artery_vein": ("artery_vein_teacher", "shares"),
    "disc": ("disc", "sets"),
}


def roster(recipes: Path, data: Path) -> dict[str, list[TrainingImage]]:
    """By network, its training photographs."""

    @cache
    def images(name: str) -> list[TrainingImage]:
        return [
            TrainingImage(f"{name}:{path.stem}", pixel_digest(read_photograph(str(path))))
            for path in Sets(data).paths(name)
        ]

    settings = {path.stem: tomllib.loads(path.read_text()) for path in recipes.glob("*.toml")}
    return {
        network: [image for name in settings[recipe][key] for image in images(name)]
        for network, (recipe, key) in _SETS.items()
    }


@click.command()
@click.argument("recipes", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
def main(recipes: Path, data: Path, out: Path) -> None:
    """Write unet.json and training.json into OUT, for the folder of RECIPES and the sets under DATA."""
    images = roster(recipes, data)
    unet = make_method("unet", {}, {"threshold": 0, "trees": None})
    content = json.loads(model_bytes(Model(unet, tuple(images.pop("vessels")))))
    del content["learned"]["network"]  # The shipped model reads vessels.npz.
    digests = {network: sorted(image.digest for image in each) for network, each in images.items()}
    for name, listed in ("unet", content), ("training", digests):
        (out / f"{name}.json").write_text(json.dumps(listed) + "\n")


if __name__ == "__main__":
    main()
