"""The tables of the UGPrompt paper, by their numbers there."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from core.experiments.shift_trial import BASE, ShiftTrial
from core.experiments.tables import PUBLISHED, Cell, Options, Table

Conv = Literal["gcn", "gat"]
GRAPH_SETS = ["ENZYMES", "PROTEINS", "DHFR"]
NODE_SETS = ["Cora", "CiteSeer", "PubMed"]
LARGE_SETS = ["PubMed", "Flickr"]
TWO_CLASSES = ["PROTEINS", "DHFR"]  # the paper gives the positive class's F1 for these

# From the authors' repository. It has none for Flickr, which takes PubMed's.
SETTING_NAMES = (
    *("learning_rate", "batch_size", "epochs", "tokens", "weak_mask", "strong_mask", "threshold"),
    *("class_wise_threshold", "diversity_weight", "adversarial_weight", "weight_decay"),
)
AUTHORS = {
    "ENZYMES": (0.01, 64, 30, 33, 0.1, 0.1, 0.1, False, 0.75, 0.5, 0.2),
    "PROTEINS": (0.001, 32, 50, 20, 0.1, 0.3, 0.7, True, 1.5, 0.5, 0.0),
    "DHFR": (0.01, 64, 30, 50, 0.2, 0.05, 0.5, True, 0.0, 0.5, 0.1),
    "Cora": (0.001, 64, 50, 10, 0.1, 0.4, 0.2, False, 1.0, 0.0, 0.0),
    "CiteSeer": (0.001, 64, 50, 10, 0.1, 0.5, 0.7, False, 1.5, 0.0, 0.0),
    "PubMed": (0.001, 16, 60, 50, 0.1, 0.4, 0.5, False, 0.0, 0.0, 0.0),
}
WEIGHTS = [0.25, 0.5, 0.75, 1.0, 1.25, 1.5]
GRID: dict[str, list[Any]] = {  # of A.3.3
    "learning_rate": [0.01, 0.001],
    "tokens": [10, 20, 30, 50],
    "weak_mask": [0.05, 0.1, 0.2],
    "strong_mask": [0.1, 0.2, 0.3, 0.4, 0.5],
    "threshold": [0.1, 0.3, 0.5, 0.7],
    "class_wise_threshold": [False, True],
    "diversity_weight": [0.0, *WEIGHTS],
    "adversarial_weight": [0.0, *WEIGHTS],
    "weight_decay": [0.0, 0.1, 0.2],
}


def authors_settings(dataset: str) -> dict[str, Any]:
    return dict(zip(SETTING_NAMES, AUTHORS.get(dataset, AUTHORS["PubMed"]), strict=True))


def _try(dataset: str, number: int) -> dict[str, Any]:
    """The authors' settings, with about half of them drawn again from the paper's grid."""
    draw = random.Random(f"{dataset} {number}")
    changes = {name: draw.choice(values) for name, values in GRID.items() if draw.random() < 0.5}
    return authors_settings(dataset) | {"batch_size": 64} | changes


@dataclass(frozen=True)
class Row:
    name: str
    method: str | None = "ugprompt"  # None: the paper's figure is only quoted
    label_percent: int = 0
    changes: dict[str, Any] = field(default_factory=dict)  # to the authors' settings
    tries: int = 0
    metric: str | None = None  # in place of F1

    def choices(self, dataset: str) -> list[dict[str, Any]]:
        authors = authors_settings(dataset)
        if self.method == "ugprompt":
            return [authors | self.changes, *(_try(dataset, n) for n in range(self.tries))]
        if self.method in (BASE, "auto"):
            return [{}]
        # On the large sets, ten epochs are already as many steps as the small ones get.
        shared = {"epochs": 10 if dataset in LARGE_SETS else authors["epochs"], "batch_size": 64}
        choices = [shared | {"learning_rate": rate} for rate in GRID["learning_rate"]]
        if self.method == "all_in_one":  # ten tokens outnumber the nodes of a small subgraph
            choices.append(choices[-1] | {"tokens": 2})
        return choices


def _cells(row: Row, dataset: str, conv: Conv, shift: str, seeds: int) -> dict[str, Cell]:
    """`shift` is `main` (homophily, PageRank) or `other` (density, clustering)."""
    names = ("homophily", "density") if dataset in GRAPH_SETS else ("pagerank", "clustering")
    trial = partial(ShiftTrial, shift=names[shift == "other"], conv=conv)
    choices: list[list[Any]] = [
        [trial(dataset, n, row.method, each, label_percent=row.label_percent) for n in range(seeds)]
        for each in row.choices(dataset)
        if row.method
    ]

    def published(name: str) -> float:
        figures = PUBLISHED["ugprompt"][shift][conv].get(name.removesuffix(", tuned"), [])
        by_dataset = dict(zip(PUBLISHED["ugprompt"]["datasets"], figures, strict=False))
        return by_dataset.get(dataset, math.nan)

    base = published("base model") if row.method not in (BASE, None) else None
    if dataset not in TWO_CLASSES or row.metric:
        return {dataset: Cell(row.metric or "f1", choices, published(row.name), base)}
    return {
        dataset: Cell("positive_f1", choices, published(row.name), base),
        f"{dataset}, macro": Cell("f1", choices, published_base=base),
    }


def _table(
    title: str,
    datasets: list[str],
    rows: list[Row],
    options: Options,
    *,
    convs: Sequence[Conv] = ("gcn",),
    shift: str = "main",
    seeds: tuple[int, int] = (10, 3),  # on graph sets, and on node sets
) -> Table:
    table = Table(title, {})
    for conv in convs:
        for row in [Row("base model", BASE), *rows]:
            cells = table.rows[f"{conv.upper()}: {row.name}" if len(convs) > 1 else row.name] = {}
            for dataset in datasets:
                count = options.seeds or seeds[dataset not in GRAPH_SETS]
                cells |= _cells(row, dataset, conv, shift, count)
    return table


def _labelled(methods: list[str], percents: list[int]) -> list[Row]:
    return [Row(f"{name}, {share}% labels", name, share) for share in percents for name in methods]


def _comparison(datasets: list[str], percent: int, options: Options) -> list[Row]:
    methods = ["head_tuning", "gppt", "graphprompt", "graphprompt_plus", "all_in_one", "gpf_plus"]
    methods = [name for name in methods if name != "gppt" or datasets != GRAPH_SETS]
    return [
        *_labelled(methods, options.label_percents or [percent]),
        Row("ugprompt"),
        Row("ugprompt, tuned", tries=options.tries),
        Row("auto", "auto"),
    ]


def _regularized(diversity: float, adversarial: float, name: str | None = None) -> Row:
    name = name or (f"diversity {diversity}" if diversity else f"adversarial {adversarial}")
    return Row(name, changes={"diversity_weight": diversity, "adversarial_weight": adversarial})


def tables(options: Options) -> dict[str, Table]:
    six, two, flickr = GRAPH_SETS + NODE_SETS, ["PROTEINS", "Cora"], [*NODE_SETS, "Flickr"]
    table: Callable[..., Table] = partial(_table, options=options)
    both, other = partial(table, convs=("gcn", "gat")), partial(table, shift="other")
    ablation, rows = partial(table, seeds=(3, 1)), partial(_comparison, options=options)
    ugprompt, neither = Row("ugprompt"), _regularized(0.0, 0.0, "neither term")
    masks = [
        Row(f"strong mask {rate}", changes={"weak_mask": 0.1, "strong_mask": rate})
        for rate in (0.0, 0.1, 0.2, 0.3, 0.4)
    ]
    few_shot = [ugprompt, *_labelled(["ugprompt"], options.label_percents or [5, 10, 25])]
    token_graph = [
        *_labelled(["all_in_one"], options.label_percents or [25, 50]),
        Row("ugprompt, token graph", changes={"prompt": "token_graph", "tokens": 10}),
    ]
    views = [ugprompt, Row("ugprompt, edge dropping", changes={"augmentation": "edges"})]
    terms = [*(_regularized(w, 0.0) for w in WEIGHTS), *(_regularized(0.0, w) for w in WEIGHTS)]
    tokens = [Row(f"{count} tokens", changes={"tokens": count}) for count in range(10, 61, 10)]
    balance = [
        Row("class entropy, % of the most", BASE, metric="entropy"),
        Row("largest class, % of the smallest", BASE, metric="imbalance"),
        *(neither, _regularized(1.0, 0.0), _regularized(0.0, 1.0)),
        *(Row(f"{term} alone, % over neither", None) for term in ("diversity", "adversarial")),
    ]
    halves = partial(both, seeds=(3, 1))
    return {
        "1": both("Table 1: graphs, homophily shift", GRAPH_SETS, rows(GRAPH_SETS, 25)),
        "2": both("Table 2: nodes, PageRank shift", flickr, rows(NODE_SETS, 25)),
        "3": ablation("Table 3: the strong mask", six, masks),
        "4": table("Table 4: UGPrompt with a few labels", six, few_shot),
        "6": other("Table 6: graphs, density shift", GRAPH_SETS, rows(GRAPH_SETS, 25)),
        "7": other("Table 7: nodes, clustering shift", NODE_SETS, rows(NODE_SETS, 25)),
        "8": ablation("Table 8: All-in-One's prompt", GRAPH_SETS, token_graph),
        "9": ablation("Table 9: the kind of augmentation", six, views),
        "10": ablation("Table 10: each regularizer alone", two, [neither, *terms]),
        "11": ablation("Table 11: the number of tokens", two, tokens),
        "12": ablation("Table 12: class balance and the regularizers", six, balance),
        "13": halves("Table 13: Table 1 with more labels", GRAPH_SETS, rows(GRAPH_SETS, 50)[:-3]),
        "14": halves("Table 14: Table 2 with more labels", flickr, rows(NODE_SETS, 50)[:-3]),
    }
