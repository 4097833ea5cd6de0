"""Figures for people to read."""

_PREFIXES = ((1e21, "Z"), (1e18, "E"), (1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, ""))
_SMALL = ((1e-3, "m"), (1e-6, "µ"))


def si(value: float, unit: str) -> str:
    """Three significant digits and an SI prefix, such as `1.23 kJ`."""
    rounded = float(f"{value:.3g}")
    if unit == "g" and rounded >= 1e6:
        return si(value / 1e6, "t")
    scale, prefix = next(((scale, prefix) for scale, prefix in (*_PREFIXES, *_SMALL) if rounded >= scale), (1.0, ""))
    return f"{rounded / scale if rounded >= 1e-6 else 0:.3g} {prefix}{unit}"
