"""What a method provides, and what it is given to train on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Annotated, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from fabc_dask.boosting.executor import Executor, Handle
from fabc_dask.methods.tiles import mirror

Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]
# None leaves each photograph at its own scale. TOML has no null, so that is also spelt "native".
Diameter = Annotated[float | None, BeforeValidator(lambda value: None if value == "native" else value)]


class Parameters(BaseModel):
    """Settings that every method has."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    fov_diameter: Diameter = Field(540, ge=32, le=8000)
    threshold: float | None = None
    seed: int = Field(0, ge=0)

    def working_diameter(self, diameter: float) -> float:
        """The diameter to which a field of view of `diameter` is brought."""
        return self.fov_diameter or diameter


class Prepared(NamedTuple):
    """The (plane, y, x) input to the tiles, and the figures of the whole image that they need."""

    planes: Floats
    constants: tuple[float, ...] = ()


class Draw(NamedTuple):
    """Flat positions of an image's training pixels, their labels, and positions drawn without the labels."""

    pixels: NDArray[np.intp]
    labels: np.ndarray
    unlabelled: NDArray[np.intp]


# Called with the image's position, its FOV, its vessel coverage and its own generator.
Chooser = Callable[[int, Mask, Floats, np.random.Generator], Draw]


class Training(Protocol):
    """Labelled images on a cluster. Each fold leaves out the images at some positions."""

    executor: Executor
    image_count: int
    held_out: Sequence[Collection[int]]
    # How many images a fold trains on, on average, also counting folds that an earlier run finished.
    images_per_fold: int
    # The images that some fold trains on.
    positions: Sequence[int]

    def sample(self, method: Method, choose: Chooser) -> list[Handle]:
        """For each image, the `Samples` of the method's features at the chosen pixels."""

    def each(self, function: Callable[..., Any], seed: Sequence[int], description: str) -> list[Handle]:
        """For the images at `positions`, `function(photograph, fov, label, generator)` at their own size."""

    def by_fold[Fitted](self, fit: Callable[[Training], Fitted]) -> Iterator[Fitted]:
        """Call `fit` with a training of each fold alone, as many at once as keep the workers busy."""

    def progress(self, description: str, total: int | None) -> AbstractContextManager[Callable[[int], None]]:
        """Show how far a long step is."""


class Method(ABC):
    """A way from a photograph at the working scale to a score for each pixel: `prepare`, then `features`
    and `score` tile by tile, then `finish`. A score is the log-odds of vessel.
    """

    name: ClassVar[str]
    parameter_type: ClassVar[type[Parameters]]
    # Defaults that differ under leave-one-out cross-validation.
    leave_one_out: ClassVar[Mapping[str, Any]] = {}
    # False if the parameters alone decide the result, and `fit` looks at no image.
    learns = True

    parameters: Parameters
    threshold: float
    # The margin that `features` needs, and the planes that it returns.
    halo: int
    feature_names: tuple[str, ...]
    # Every tile starts at a multiple of this, and its sides are multiples of it. So must `halo` be.
    stride = 1

    @abstractmethod
    def __init__(self, parameters: Parameters, learned: Mapping[str, Any] | None = None) -> None:
        """An unfitted method, or the fitted one that `learned` came from."""

    @abstractmethod
    def learned(self) -> dict[str, Any]:
        """What fitting found, as JSON data."""

    @abstractmethod
    def prepare(self, photograph: NDArray[np.uint8], fov: Mask, own_diameter: float) -> Prepared:
        """The work that needs the whole image. Its field of view had `own_diameter` before rescaling."""

    def extend(self, planes: Floats, rows: tuple[int, int], columns: tuple[int, int]) -> Floats:
        """Supply the halo beyond the frame."""
        return mirror(planes, rows, columns)

    @abstractmethod
    def features(self, tile: Floats, constants: tuple[float, ...]) -> Floats:
        """The (feature, y, x) stack of a tile of the prepared planes, less its halo."""

    @abstractmethod
    def score(self, features: Floats) -> Floats:
        """The (y, x) score of a stack."""

    def finish(self, score: Floats, fov: Mask) -> Mask:
        """The mask, from the whole score at the photograph's scale."""
        return (score > self.threshold) & fov

    @abstractmethod
    def fit(self, training: Training) -> Iterable[Self]:
        """A fitted method for each fold."""
