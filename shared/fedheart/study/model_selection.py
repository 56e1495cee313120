"""Which of a stage's validated models is kept, in a federation and alone."""

NOISE = 0.005
"""In the mean score. A few validation patients cannot tell closer models apart."""


def keeps_later(gain: float) -> bool:
    """`gain` is a later model's mean score less the best so far. More training breaks a tie."""
    return gain >= -NOISE
