"""Crofton perimeters of all nuclei at once, and of their convex hulls.

Crofton's formula takes a perimeter from the number of times that lines of pixels enter the shape, here in
four directions: ``P = π/4 · (across + down + (diagonal + antidiagonal) / √2)``. It is scikit-image's
``perimeter_crofton``, and the hull is its ``image_convex``.
"""

import numpy as np


def crofton(across: np.ndarray, down: np.ndarray, diagonals: np.ndarray) -> np.ndarray:
    """Return perimeters from the counts of entries; ``diagonals`` is the sum over both diagonals."""
    return np.pi / 4 * (across + down + diagonals / np.sqrt(2))


def hull_perimeters(nucleus: np.ndarray, y: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Return the perimeter of each nucleus's filled convex hull.

    The arguments describe horizontal runs of pixels, in reading order: the nucleus (0, 1, ... without gaps),
    the row, and the first and last column.
    """
    order = np.argsort(nucleus, kind="stable")
    nucleus, y, first, last = nucleus[order], y[order], first[order], last[order]
    starts = np.flatnonzero(np.diff(nucleus, prepend=-1))
    top = y[starts]
    # Stack the nuclei on one axis of lines, with an empty line under each.
    heights = np.maximum.reduceat(y, starts) - top + 2
    offsets = np.cumsum(heights) - heights
    line = y - top[nucleus] + offsets[nucleus]
    rows = np.flatnonzero(np.diff(line, prepend=-1))
    lines = int(heights.sum())
    left = -_right_edge(nucleus[rows], line[rows], -np.minimum.reduceat(first, rows), lines)
    right = _right_edge(nucleus[rows], line[rows], np.maximum.reduceat(last, rows), lines)
    left[offsets + heights - 1], right[offsets + heights - 1] = 1, 0
    width = np.maximum(right - left + 1, 0)

    def entries(shift: int) -> np.ndarray:
        """Count the pixels whose neighbour in the line above, ``shift`` columns aside, is outside."""
        shared = np.minimum(right, np.roll(right, 1) + shift) - np.maximum(left, np.roll(left, 1) + shift) + 1
        return np.add.reduceat(width - np.maximum(shared, 0), offsets)

    return crofton(np.add.reduceat(np.minimum(width, 1), offsets), entries(0), entries(-1) + entries(1))


def _right_edge(nucleus: np.ndarray, line: np.ndarray, column: np.ndarray, lines: int) -> np.ndarray:
    """Return the last column inside the hull on every line, given each occupied line's last pixel."""
    # The hull is drawn round the midpoints of the pixels' sides. Doubled, those are whole numbers.
    owner = np.repeat(nucleus, 3)
    v = (2 * line[:, None] + [-1, 0, 1]).ravel()
    u = (2 * column[:, None] + [0, 1, 0]).ravel()
    distinct = np.flatnonzero(np.diff(v, prepend=-2))
    owner, v, u = owner[distinct], v[distinct], np.maximum.reduceat(u, distinct)
    while True:  # Drop the points that do not bulge past their two neighbours, until all do.
        dv, du = np.diff(v), np.diff(u)
        dented = (du[:-1] * dv[1:] <= du[1:] * dv[:-1]) & (owner[:-2] == owner[2:])
        if not dented.any():
            break
        keep = np.concatenate([[True], ~dented, [True]])
        owner, v, u = owner[keep], v[keep], u[keep]
    # The margin keeps a pixel that lies exactly on the hull from being lost to rounding.
    return np.floor(np.interp(2 * np.arange(lines), v, u) / 2 + 1e-7).astype(np.int64)
