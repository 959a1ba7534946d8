"""One colour for each phase, the same in every figure and page."""

# Okabe and Ito's palette for colour-blind readers, ordered so that neighbours differ in lightness too; then Paul Tol's.
_PALETTE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#F0E442",
    "#D55E00",
    "#56B4E9",
    "#CC79A7",
    "#000000",
    "#BBBBBB",
    "#882255",
)
_HATCHES = ("", "////", "....", "xxxx")


def colour_of(phase_id: int) -> str:
    return _PALETTE[phase_id % len(_PALETTE)]


def hatch_of(phase_id: int) -> str:
    """Tells apart the phases that share a colour, from the eleventh on."""
    return _HATCHES[phase_id // len(_PALETTE) % len(_HATCHES)]
