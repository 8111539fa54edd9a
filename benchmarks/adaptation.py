"""Prints what a method gains and loses on a folder of shift cases, as a Markdown table.

    python -m benchmarks.adaptation CASES [--match 'bent/*'] [--run auto:blind ugprompt:blind]

A case is a folder FAMILY/NAME; docs/results.md lists its files.
"""

import argparse
import time
import zlib
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.stats import rankdata

from benchmarks.shifts import Shifts
from core.engine import FrozenModel
from core.graphs import Graphs, read_npz
from core.methods import METHODS
from core.methods.config import JobConfig
from core.methods.jobs import make_task
from core.models import Architecture, load_model
from core.profiles import make_profile
from core.prompts import Identity
from core.scoring import score

HARM_POINTS = 3
CALIBRATION_BINS = 10
HEADER = "| Run | Family | Cases | Adapted | F1 | Accuracy | Harmed | AUC | ECE | Seconds |"


def quality(y: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Macro-F1, accuracy, one-against-rest AUC and expected calibration error, in points."""
    guess, f1, auc = scores.argmax(axis=1), [], []
    for label in np.unique(y):
        true, said = y == label, guess == label
        f1.append(2 * (true & said).sum() / (true.sum() + said.sum()))
        wins = rankdata(scores[:, label])[true].mean() - (true.sum() + 1) / 2
        auc.append(wins / max((~true).sum(), 1))
    confidence = scores.max(axis=1)
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    error = np.abs(np.bincount(bins, confidence - (guess == y))).sum() / len(y)
    return 100 * np.array([np.mean(f1), (guess == y).mean(), np.mean(auc), error])


class Case:
    def __init__(self, folder: Path, shift: str | None) -> None:
        architecture = Architecture.model_validate_json((folder / "architecture.json").read_text())
        self.model = FrozenModel(load_model(folder / "checkpoint.safetensors", architecture))
        self.reference, self.target, self.test = (
            read_npz(folder / f"{part}.npz") for part in ("reference", "target", "test")
        )
        self.y = np.load(folder / "truth.npz")["y"]
        if shift:
            shifts = Shifts(self.reference, zlib.crc32(folder.name.encode()))
            self.target, self.test = (shifts.apply(shift, g) for g in (self.target, self.test))

    def run(self, method: str, level: str) -> tuple[np.ndarray, str]:
        """The changes in `quality`, whether the model was adapted, and the CPU seconds it took."""
        config, target = JobConfig.model_validate({"method": method}), self.target
        profile = make_profile(self.model, self.reference) if level == "reference" else None
        scored = np.ones(len(self.y), bool)
        if level == "prior":
            config.class_prior = make_profile(self.model, self.reference).counts.tolist()
        elif level.startswith("labels"):
            config.use_labels = True
            target, scored = self._with_labels(int(level.removeprefix("labels")))
        start = time.process_time()
        task = make_task(config, self.model, target, profile)
        result = METHODS[method].train(task, config.settings())
        seconds = time.process_time() - start
        before, after = (
            quality(self.y[scored], score(self.model, adapter, self.test)[scored])
            for adapter in (None, result.adapter)
        )
        adapted = not isinstance(result.adapter, Identity)
        return np.array([*(after - before), adapted, seconds]), result.reason

    def _with_labels(self, count: int) -> tuple[Graphs, np.ndarray]:
        """Only test items have labels, so some join the target and are no longer scored."""
        target, test, count = self.target, self.test, min(count, len(self.y) // 2)
        if target.nodes is None or test.nodes is None:
            joined = Graphs.concat([test.take(np.arange(count)), target])
        else:
            joined = replace(target, nodes=np.concatenate([test.nodes[:count], target.nodes]))
        unlabeled = np.full(target.count if target.nodes is None else len(target.nodes), -1)
        y = np.concatenate([self.y[:count], unlabeled])
        return replace(joined, y=y), np.arange(len(self.y)) >= count


def print_table(rows: dict[tuple[str, str], list[np.ndarray]]) -> None:
    print(HEADER, "|---" * (HEADER.count("|") - 1) + "|", sep="\n")
    for (run, family), cases in sorted(rows.items()):
        table = np.array(cases)
        f1, accuracy, auc, error, _, seconds = table.mean(axis=0)
        harmed = (table[:, :2].min(axis=1) < -HARM_POINTS).sum()
        print(
            f"| {run} | {family} | {len(table)} | {table[:, 4].sum():.0f} | {f1:+.1f} "
            f"| {accuracy:+.1f} | {harmed} | {auc:+.1f} | {error:+.1f} | {seconds:.2f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--match", nargs="+", default=["*/*"], help="globs of FAMILY/NAME")
    parser.add_argument(
        "--run",
        nargs="+",
        default=["auto:blind", "auto:reference"],
        help="METHOD:LEVEL, with level blind, prior (the source's shares), reference or labelsN",
    )
    parser.add_argument("--shift", nargs="+", default=[None], help="further shifts: see shifts.py")
    parser.add_argument("--verbose", action="store_true", help="print each case")
    args = parser.parse_args()
    torch.set_num_threads(1)
    found = {path.parent for glob in args.match for path in args.cases.glob(f"{glob}/truth.npz")}
    if not found:
        parser.error("no case matches")
    rows = defaultdict(list)
    for folder in sorted(found):
        for shift in args.shift:
            case, family = (
                Case(folder, shift),
                folder.parent.name + (f" + {shift}" if shift else ""),
            )
            for run in args.run:
                row, reason = case.run(*run.split(":"))
                rows[run, family].append(row)
                if args.verbose:
                    print(run, family, folder.name, *row.round(2), reason, sep="\t", flush=True)
    print_table(rows)


if __name__ == "__main__":
    main()
