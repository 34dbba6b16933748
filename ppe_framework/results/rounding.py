"""Numbers and names as they are shown."""

import math


def rounded(value: float, uncertainty: float) -> str:
    """`value` to the place of the second significant digit of `uncertainty`."""
    if not (math.isfinite(value) and 0 < uncertainty < math.inf):
        return f"{value:.10g}" if uncertainty == 0 else f"{value:.6g}"
    place = int(f"{uncertainty:.1e}".partition("e")[2]) - 1
    value = round(value, -place) + 0.0
    size = int(f"{max(abs(value), uncertainty):e}".partition("e")[2])
    if size - place > 15:
        return f"{value:.15g}"
    if size >= -4 and place <= 0:
        return f"{value:.{-place}f}"
    if 0 <= size < 6:
        return f"{value:.0f}"
    digits = max(size - place, 0)
    return f"{value / 10.0**size:.{digits}f}e{size}"


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a name can't steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
