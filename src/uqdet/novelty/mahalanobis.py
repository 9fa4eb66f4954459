"""Mahalanobis distance to the nearest class mean, under one shared covariance (Lee et al. 2018)."""

import numpy as np
from sklearn.covariance import LedoitWolf


class Mahalanobis:
    def __init__(self, features: np.ndarray, labels: np.ndarray) -> None:
        """`features` is `(detections, features)`, and `labels` their predicted classes."""
        names, index = np.unique(labels, return_inverse=True)
        self.means = np.stack([features[index == number].mean(axis=0, dtype=float) for number in range(len(names))])
        # Shrinkage, because dead ReLU channels make the plain covariance singular.
        self.covariance = LedoitWolf(assume_centered=True).fit(features - self.means[index])

    def distance(self, features: np.ndarray) -> np.ndarray:
        centred = (features - mean for mean in self.means)
        squares = [((offset @ self.covariance.precision_) * offset).sum(axis=1) for offset in centred]
        return np.sqrt(np.min(squares, axis=0))
