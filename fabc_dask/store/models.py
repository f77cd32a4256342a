"""Model files: versioned JSON, never code."""

import json
import os
from functools import cache
from pathlib import Path
from typing import Any

from fabc_dask.errors import FabcError
from fabc_dask.methods.model import Model, TrainingImage
from fabc_dask.methods.protocol import Method
from fabc_dask.methods.registry import make_method
from fabc_dask.scoring.subjects import Cohort
from fabc_dask.store.folder import Location, absolute, read_file, write_file

FORMAT, FORMAT_VERSION = "fabc-dask model", 1
SHIPPED = Path(__file__).with_name("shipped")
DEEPEST, LARGEST = 16, 3.4e38
DEFAULT_MODEL = "unet"


def shipped_models() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.json"))


def load_model(model: Location | Model = DEFAULT_MODEL) -> Model:
    """Load a model file, or a shipped model by its name.

    Parameters
    ----------
    model : str, path or Model
        The file or the name. A `Model` is returned as it is.

    Examples
    --------
    >>> fabc_dask.load_model("fabc").method
    'fabc'
    """
    if isinstance(model, Model):
        return model
    path = SHIPPED / f"{model}.json" if model in shipped_models() else model
    if (data := read_file(path)) is None:
        raise FabcError(
            f"the model {os.fspath(model)} is no file, nor a shipped one ({', '.join(shipped_models())})"
        )
    if (content := _parse(data)) is None:
        raise FabcError(
            f"{os.fspath(path)} is not a model file of fabc-dask, or is cut short or nested too deeply"
        )
    try:
        if (version := content["format_version"]) > FORMAT_VERSION:
            raise FabcError(f"its format is {version}, newer than {FORMAT_VERSION}: upgrade fabc-dask")
        if path is model:  # Not a shipped one, which the tests have checked.
            _check_numbers(content)
        return Model(
            make_method(content["method"], content["parameters"], dict(content["learned"])),
            tuple(TrainingImage(**image) for image in content["training_images"]),
            tuple(Cohort(**cohort) for cohort in content.get("training_subjects", ())),
        )
    except FabcError as error:
        raise FabcError(f"{os.fspath(path)}: {error}") from None
    except (LookupError, TypeError, ValueError) as error:
        raise FabcError(f"{os.fspath(path)} is a damaged model file: {error!r}") from None


def starting_model(method: Method) -> Model | None:
    """The shipped model that training `method` adapts, if it does not start from nothing."""
    return _shipped_unet() if method.name == "unet" else None


@cache
def _shipped_unet() -> Model:
    return load_model("unet")


def _check_numbers(content: dict[str, Any]) -> None:
    """Refuse what the kernels' 32-bit floats cannot hold, and nesting that no model has."""
    level: list[Any] = [content]
    for _ in range(DEEPEST):
        if bad := [each for each in level if isinstance(each, int | float) and not abs(each) < LARGEST]:
            raise FabcError(f"it holds {str(bad[0])[:20]}, but every number must be finite")
        containers = (each for each in level if isinstance(each, dict | list))
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    if level:
        raise FabcError("it is nested too deeply")


def check_model_path(path: Location) -> None:
    """Refuse a path that holds anything but a model."""
    if (data := read_file(path)) is not None and _parse(data) is None:
        raise FabcError(f"{absolute(path)} exists and is not a model file, so it is not overwritten")


def save_model(model: Model, path: Location) -> None:
    """Write a model file, which may replace another but no file of a different kind.

    Parameters
    ----------
    model : Model
        As `train` returns it.
    path : path
        The JSON file to write.

    Examples
    --------
    >>> fabc_dask.save_model(fabc_dask.load_model("fabc"), "copy.json")
    >>> fabc_dask.load_model("copy.json").method
    'fabc'
    """
    check_model_path(path)
    write_file(path, model_bytes(model))


def model_bytes(model: Model) -> bytes:
    content = {"format": FORMAT, "format_version": FORMAT_VERSION, **model.describe()}
    if model.training_subjects:
        content["training_subjects"] = [cohort._asdict() for cohort in model.training_subjects]
    lines = (f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in content.items())
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def _parse(data: bytes) -> dict[str, Any] | None:
    try:
        content = json.loads(data)
    except ValueError, RecursionError:
        return None
    return content if isinstance(content, dict) and content.get("format") == FORMAT else None
