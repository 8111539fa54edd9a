"""A paper's table as the trials behind each cell, and its results as Markdown and as a plot."""

import math
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np

from core.experiments.runs import Figures, Trial

Results = dict[str, Figures]
PUBLISHED = tomllib.loads(files(__package__).joinpath("published.toml").read_text())


@dataclass(frozen=True)
class Options:
    """What the command may change. None leaves each table its own default."""

    seeds: int | None = None
    tries: int = 20
    label_percents: list[int] | None = None
    shots: list[int] | None = None


class Estimate(NamedTuple):
    mean: float
    error: float  # the standard error over seeds

    @classmethod
    def of(cls, values: list[float]) -> "Estimate":
        deviation = np.std(values, ddof=1) if len(values) > 1 else math.nan
        return cls(float(np.mean(values)), float(deviation / math.sqrt(len(values))))


@dataclass(frozen=True)
class Cell:
    metric: str
    #: For each choice of settings, a trial for each seed. No choice: the figure is only quoted.
    choices: list[list[Trial]]
    published: float = math.nan
    #: Shows the gain over the base model, paired by seed, beside the paper's gain over this.
    published_base: float | None = None

    def figures(self, results: Results) -> list[Figures] | None:
        """Of the choice that is best on the validation items, once every choice has been run."""
        if not self.choices or any(t.key not in results for ts in self.choices for t in ts):
            return None
        runs = [[results[trial.key] for trial in trials] for trials in self.choices]
        name = f"validation_{self.metric}"
        return max(runs, key=lambda seeds: sum(figures.get(name, 0) for figures in seeds))

    def estimate(self, results: Results) -> Estimate | None:
        """Of the gain if the cell shows one, and else of the figure."""
        if not (seeds := self.figures(results)):
            return None
        if self.published_base is None:
            return Estimate.of([each[self.metric] for each in seeds])
        return Estimate.of([each[self.metric] - each[f"base_{self.metric}"] for each in seeds])

    @property
    def target(self) -> float:
        """The paper's counterpart of `estimate`."""
        return self.published - (self.published_base or 0)

    def text(self, results: Results) -> str:
        sign = "" if self.published_base is None else "+"
        ours = "not run" if self.choices else ""
        if estimate := self.estimate(results):
            error = "" if math.isnan(estimate.error) else f" ± {estimate.error:.1f}"
            ours = f"{estimate.mean:{sign}z.1f}{error}"
        return ours if math.isnan(self.target) else f"{ours} ({self.target:{sign}z.1f})".strip()


@dataclass
class Table:
    title: str
    rows: dict[str, dict[str, Cell]]  # by row name, then by column name
    #: Where rows are points on curves: each row's curve, and its number of shots.
    curves: dict[str, tuple[str, int]] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows.values() for column in row))

    def trials(self) -> Iterator[Trial]:
        for row in self.rows.values():
            for cell in row.values():
                for trials in cell.choices:
                    yield from trials

    def markdown(self, results: Results) -> str:
        lines = [["", *self.columns], ["---"] * (1 + len(self.columns))]
        for name, row in self.rows.items():
            lines.append([name, *(row[c].text(results) if c in row else "" for c in self.columns)])
        return "\n".join([f"{self.title}\n", *(f"| {' | '.join(line)} |" for line in lines), ""])

    def plot(self, results: Results, path: Path) -> None:
        """A panel for each column: our means with their standard errors, and the paper's."""
        from matplotlib.figure import Figure  # only the extra `experiments` installs it

        height = 3.5 if self.curves else 1.5 + 0.25 * len(self.rows)
        figure = Figure((2 + 2.6 * len(self.columns), height), layout="constrained")
        panels = figure.subplots(1, len(self.columns), sharey=not self.curves, squeeze=False)[0]
        for panel, column in zip(panels, self.columns, strict=True):
            panel.set_title(column)
            cells = {name: row[column] for name, row in self.rows.items() if column in row}
            ours = {name: e for name, cell in cells.items() if (e := cell.estimate(results))}
            if self.curves:
                panel.set_xlabel("shots")
                for curve in dict.fromkeys(self.curves[name][0] for name in ours):
                    names = [name for name in ours if self.curves[name][0] == curve]
                    means, errors = zip(*(ours[name] for name in names), strict=True)
                    panel.errorbar([self.curves[n][1] for n in names], means, errors, label=curve)
                continue
            # A base model's score would dwarf the gains.
            gains = {name: cell for name, cell in cells.items() if cell.published_base is not None}
            cells = gains or cells
            means, errors = zip(*(ours.get(name, (math.nan,) * 2) for name in cells), strict=True)
            panel.barh(list(cells), means, xerr=errors, label="ours")
            panel.plot([cell.target for cell in cells.values()], list(cells), "kD", label="paper")
            panel.yaxis.set_inverted(True)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
        figure.suptitle(self.title)
        figure.savefig(path)
