"""Stored features from releases up to 0.3, which have no checksum."""

import numpy as np
from numpy.typing import NDArray

# No encoder gives so many zeros in a row, and a drive loses no less at a time.
_LOST_SECTOR = bytes(512)
_LARGEST_FEATURE = 1e6


def looks_undamaged(rows: NDArray[np.float32]) -> bool:
    """Tell whether no part is zeroed or overwritten. Random bytes are mostly huge as numbers, or no numbers at all."""
    has_empty_row = not rows.any(axis=1).all()
    return bool((np.abs(rows) < _LARGEST_FEATURE).all()) and not has_empty_row and _LOST_SECTOR not in rows.tobytes()
