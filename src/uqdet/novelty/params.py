"""`autoencoder`: the autoencoders that score novelty from cached features."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from uqdet.core.params import Section, Share
from uqdet.core.variants import Name


class Options(Section):
    loss: Literal["mse", "mae"] = "mse"
    activation: Literal["relu", "linear"] = "relu"
    min_score: Share = 0.15


class Autoencoder(Section):
    hidden: PositiveInt = 128
    code: PositiveInt = 32
    steps: PositiveInt = 20_000
    batch: PositiveInt = 4
    learning_rate: PositiveFloat = 5e-5
    check_every: PositiveInt = 1_000
    seed: int = 0
    models: Annotated[dict[Name, Options], Field(min_length=1)] = {"mse": Options(), "mae": Options(loss="mae")}
