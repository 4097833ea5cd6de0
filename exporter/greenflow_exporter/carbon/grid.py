"""Chooses where the intensity comes from."""

from collections.abc import Sequence
from dataclasses import dataclass

from greenflow_exporter.accounting.values import Intensity
from greenflow_exporter.carbon import tables
from greenflow_exporter.config import Config


@dataclass(frozen=True)
class FixedGrid:
    figure: Intensity
    problems: Sequence[str] = ()

    def intensity(self) -> Intensity:
        return self.figure


def open_grid(config: Config, of_node: Intensity | None = None) -> FixedGrid:
    """`of_node` is the table's figure for `grid: auto`."""
    if of_node:
        return FixedGrid(of_node)
    if config.grid is None:
        remedy = "set --grid or GREENFLOW_GRID to your country, such as DE"
        return FixedGrid(tables.WORLD, [f"no grid is set, so CO2 uses the world average of 473 g/kWh; {remedy}"])
    figure = tables.look_up(config.grid)
    fallback = (
        f"the tables do not list {config.grid}, so CO2 uses the figure for {figure.grid}; set g/kWh if you know it"
    )
    return FixedGrid(figure, [fallback] if figure.provider == "fallback" else [])
