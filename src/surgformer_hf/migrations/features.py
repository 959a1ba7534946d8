"""How earlier releases named features, and what can be told of them without a checksum."""

import numpy as np
from numpy.typing import NDArray

from ..cases.case import Case
from ..storage.files import digest
from ..storage.identity import sampled_identity

# No encoder gives so many zeros in a row, and a drive loses no less at a time.
_LOST_SECTOR = bytes(512)
_LARGEST_FEATURE = 1e6


def looks_undamaged(rows: NDArray[np.float32]) -> bool:
    """Tell whether no part is zeroed or overwritten. Random bytes are mostly huge as numbers, or no numbers at all."""
    has_empty_row = not rows.any(axis=1).all()
    return bool((np.abs(rows) < _LARGEST_FEATURE).all()) and not has_empty_row and _LOST_SECTOR not in rows.tobytes()


def key_in_release_0_2(case: Case) -> str:
    """Of the case's entry in the feature store."""
    from ..cases.pictures import PictureFolder

    pictures = case.open() if case.is_pictures else None
    return pictures.state if isinstance(pictures, PictureFolder) else sampled_identity(case.files)


def owner_in_release_0_2(sample: str, encoder: str) -> str:
    """Of a file that `features` wrote, in its folder's ledger."""
    return digest(sample, encoder)
