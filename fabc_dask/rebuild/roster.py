"""python -m fabc_dask.rebuild.roster RECIPES DATA OUT

Lists the photographs whose labels the networks for types and disc learned, so that none is scored on them.
"""

import json
import tomllib
from pathlib import Path

import click

from fabc_dask.rebuild.data import Sets
from fabc_dask.sources.decode.photograph import read_photograph
from fabc_dask.store.dataset import pixel_digest

# Where each recipe names its sets.
_SETS = {"artery_vein": "shares", "disc": "sets"}


def roster(recipes: Path, data: Path) -> dict[str, list[str]]:
    """By network, the digests of its training photographs."""
    digests = {}
    for network, key in _SETS.items():
        names = tomllib.loads((recipes / f"{network}.toml").read_text())[key]
        paths = (path for name in names for path in Sets(data).paths(name))
        digests[network] = sorted(pixel_digest(read_photograph(str(path))) for path in paths)
    return digests


@click.command()
@click.argument("recipes", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
def main(recipes: Path, data: Path, out: Path) -> None:
    """Write training.json into OUT, for the folder of RECIPES and the public sets under DATA."""
    (out / "training.json").write_text(json.dumps(roster(recipes, data)) + "\n")


if __name__ == "__main__":
    main()
