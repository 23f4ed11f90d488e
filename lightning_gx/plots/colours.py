"""The colours of every picture. Lightness carries the value, so they read with any colour vision."""

import numpy as np

INK, MUTED, FAINT = "#1c2430", "#5b6675", "#c3c9d1"

# Blue through near-white to red. Maps with no negative score use the upper half, so a colour means the same
# in every picture. The ends stop short of dark so that black atom symbols stay legible on them.
_STOPS = np.array(
    [
        (33, 113, 181),
        (107, 174, 214),
        (189, 215, 238),
        (250, 249, 246),
        (253, 208, 140),
        (250, 140, 70),
        (212, 44, 30),
    ]
)
_UNDEFINED = (140, 140, 140)

# Okabe and Ito's palette, for lines.
LINES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


def colours(values: np.ndarray) -> np.ndarray:
    """RGB bytes `[n, 3]` for values `[n]` in [-1, 1]; NaN is grey."""
    grid = np.linspace(-1, 1, len(_STOPS))
    rgb = np.stack([np.interp(values, grid, channel) for channel in _STOPS.T], axis=-1)
    rgb[np.isnan(values)] = _UNDEFINED
    return rgb.round().astype(np.uint8)


def to_unit(scores: np.ndarray) -> tuple[np.ndarray, float]:
    """Scores over their largest magnitude, and that magnitude. Zeros stay zeros; infinities become NaN."""
    finite = np.isfinite(scores)
    peak = float(np.abs(scores[finite]).max(initial=0))
    return np.where(finite, scores.astype(np.float64) / (peak or 1), np.nan), peak
