"""Which licence a model may have, given those of its data and of the weights that it starts from."""

import difflib
from collections.abc import Collection

from ..errors import InputError, setting_name

# The Hub refuses a card whose licence it does not know. These are its names for those that suit weights.
_PERMISSIVE = (
    *("apache-2.0", "mit", "bsd", "bsd-2-clause", "bsd-3-clause", "bsd-3-clause-clear", "isc", "afl-3.0", "unlicense"),
    *("cc0-1.0", "cc-by-2.0", "cc-by-2.5", "cc-by-3.0", "cc-by-4.0", "cdla-permissive-2.0", "odc-by", "pddl"),
    *("bsl-1.0", "ecl-2.0", "zlib"),
)
_BINDING = (
    *("gpl", "gpl-2.0", "gpl-3.0", "agpl-3.0", "lgpl", "lgpl-2.1", "lgpl-3.0", "eupl-1.1", "eupl-1.2", "mpl-2.0"),
    *("epl-2.0", "odbl", "cc", "cc-by-sa-3.0", "cc-by-sa-4.0", "cc-by-nd-4.0", "cc-by-nc-2.0", "cc-by-nc-3.0"),
    *("cc-by-nc-4.0", "cc-by-nc-nd-3.0", "cc-by-nc-nd-4.0", "cc-by-nc-sa-2.0", "cc-by-nc-sa-3.0", "cc-by-nc-sa-4.0"),
    *("openrail", "openrail++", "creativeml-openrail-m", "bigscience-openrail-m"),
)
_KNOWN = (*_PERMISSIVE, *_BINDING, "unknown", "other")
# Licences that demand all that another does, and more.
_STRICTER = {"cc-by-nc-4.0": ("cc-by-nc-sa-4.0", "cc-by-nc-nd-4.0")}


def choose_license(inherited: Collection[str], wanted: str | None) -> str:
    """The owner's choice, if the inherited licences allow it. "other" stands for terms that no one name covers.

    >>> choose_license(["apache-2.0", "cc-by-nc-4.0", "cc-by-nc-sa-4.0"], wanted=None)
    'cc-by-nc-sa-4.0'
    """
    if wanted is not None and wanted not in _KNOWN:
        close = difflib.get_close_matches(wanted.lower(), _KNOWN, n=1) or ["other"]
        raise InputError(f"{setting_name('license')} {wanted}: not one of the Hub's names; did you mean {close[0]}?")
    binding = sorted(name for name in inherited if name not in _PERMISSIVE)
    if not binding:
        return wanted or "other"
    fitting = [name for name in _BINDING if all(name in (term, *_STRICTER.get(term, ())) for term in binding)]
    allowed = fitting or ["other"]
    if wanted not in (None, *allowed):
        raise InputError(
            f"the data or the starting weights are {' and '.join(binding)}, so the model cannot be {wanted}"
        )
    return wanted or allowed[0]
