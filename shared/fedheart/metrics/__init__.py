"""Overlap and surface distance between two label arrays."""

from fedheart.metrics.score import Score, score_labels

__all__ = ["Score", "score_labels"]
