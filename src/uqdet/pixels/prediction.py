"""What a model says about each pixel, with both kinds of uncertainty."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class PixelPrediction:
    """Maps of `(height, width)`, or of `(images, height, width)` in a batch. An image's class is a map of one pixel."""

    prediction: np.ndarray
    """The index of the class, or the depth in metres."""
    aleatoric: np.ndarray
    """For classes, the mean entropy of the passes, in nats. For depth, the variance of the noise, in m²."""
    epistemic: np.ndarray | None
    """The variance between passes: of the depth, in m², or of the probabilities, averaged over the classes.

    None for a model without dropout.
    """
    probabilities: np.ndarray | None = None
    """`(classes, height, width)`, after the images' axis if there is one. None for depth."""

    def of_image(self, index: int) -> "PixelPrediction":
        epistemic, probabilities = (
            None if part is None else part[index] for part in (self.epistemic, self.probabilities)
        )
        return PixelPrediction(self.prediction[index], self.aleatoric[index], epistemic, probabilities)

    def maps(self) -> dict[str, np.ndarray]:
        """The maps that have one value for each pixel, by name. `confidence` is the predicted class's probability."""
        found = {"prediction": self.prediction, "aleatoric": self.aleatoric, "epistemic": self.epistemic}
        if self.probabilities is not None:
            found["confidence"] = self.probability_of(self.prediction)
        return {name: values for name, values in found.items() if values is not None}

    def probability_of(self, classes: np.ndarray) -> np.ndarray:
        assert self.probabilities is not None
        return np.take_along_axis(self.probabilities, classes[..., None, :, :], axis=-3)[..., 0, :, :]
