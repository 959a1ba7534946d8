"""One colour for each phase, the same in every figure and page."""

import colorsys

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
    "#44AA99",
    "#332288",
    "#999933",
    "#FFAABB",
    "#117733",
    "#AA4499",
    "#DDCC77",
    "#663333",
    "#99DDFF",
    "#BBCC33",
)
_HATCHES = ("", "////", "....", "xxxx")
_PHASES_PER_HATCH = 10
_GOLDEN_TURN = 0.381966


def colour_of(phase_id: int) -> str:
    """Past the palette, each hue falls in the widest gap that the earlier ones leave."""
    if phase_id < len(_PALETTE):
        return _PALETTE[phase_id]
    channels = colorsys.hls_to_rgb(phase_id * _GOLDEN_TURN % 1, (0.35, 0.55, 0.72)[phase_id % 3], 0.6)
    return "#" + "".join(f"{round(255 * channel):02X}" for channel in channels)


def hatch_of(phase_id: int) -> str:
    """Helps from the eleventh phase on, where colours come close to each other."""
    return _HATCHES[phase_id // _PHASES_PER_HATCH % len(_HATCHES)]
