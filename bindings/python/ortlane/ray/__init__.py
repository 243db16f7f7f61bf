"""Models in Ray's workers: `Predictor` for Ray Data, and `ortlane.ray.serve` for Ray Serve."""

from ._predictor import Predictor

__all__ = ["Predictor"]
