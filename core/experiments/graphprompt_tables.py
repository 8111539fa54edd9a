"""The two tables of the GraphPrompt paper, and its figures over the number of shots."""

import math
from itertools import product
from typing import Any, Literal

from core.experiments.few_shot_trial import FewShotTrial
from core.experiments.tables import PUBLISHED, Cell, Options, Table

TASKS = 50
ENCODERS: list[dict[str, Any]] = [{}, {"standardize": False}]
PROMPTS: list[dict[str, Any]] = [{}, {"temperature": 1.0}, {"learning_rate": 0.1}]
# Each row's method and the settings to choose among; a row without a method is only quoted.
ROWS: dict[str, tuple[str | None, list[dict[str, Any]]]] = {
    "majority class": ("majority", [{}]),
    "supervised GIN": ("supervised", [{"epochs": 50, "learning_rate": 0.01}]),
    "untrained encoder": ("untrained", PROMPTS),
    "DGI": (None, []),
    "InfoGraph": (None, []),
    "GraphCL": (None, []),
    "gppt": ("gppt", [{}]),
    "graphprompt": ("graphprompt", PROMPTS),
}


def _table(title: str, level: Literal["graph", "node"], options: Options) -> Table:
    paper, table = PUBLISHED["graphprompt"][level], Table(title, {})
    tasks = range(options.seeds or TASKS)
    for (name, (method, settings)), shots in product(ROWS.items(), options.shots or [0]):
        if name not in paper and method in (None, "gppt"):
            continue
        row = {}
        for position, dataset in enumerate(paper["datasets"]):
            count = shots or paper["shots"][position]
            choices: list[list[Any]] = [
                [FewShotTrial(dataset, n, method, each, level, count, encoder) for n in tasks]
                for encoder, each in product(ENCODERS, settings)
                if method
            ]
            quoted = name in paper and count == paper["shots"][position]
            row[dataset] = Cell("accuracy", choices, paper[name][position] if quoted else math.nan)
        if not shots:
            table.rows[name] = row
        elif method:
            table.rows[f"{name}, {shots}-shot"] = row
            table.curves[f"{name}, {shots}-shot"] = name, shots
    return table


def tables(options: Options) -> dict[str, Table]:
    return {
        "few-shot-graphs": _table("GraphPrompt: few-shot graph classification", "graph", options),
        "few-shot-nodes": _table("GraphPrompt: few-shot node classification", "node", options),
    }
