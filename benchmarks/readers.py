"""Times each reader on a small and a large file of generated graphs.

    python -m benchmarks.readers [--graphs 100000] [--only graphs.npz csv.zip]

Each file is read in a fresh process, after a tiny one that loads the libraries. Memory is the rise
of the peak resident size, on Linux.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from core.graphs import ReadOptions, read_graphs

SMILES_FILE = "smiles.csv"
MOLECULES = ("CC(=O)Oc1ccccc1C(=O)O", "CN1C=NC2=C1C(=O)N(C(=O)N2C)C", "CC(C)NCC(O)COc1cccc2ccccc12")


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1000


def measure(tiny: Path, path: Path, count: int) -> str:
    options = ReadOptions(featurization="ogb")
    read_graphs(tiny, tiny.name, options)
    memory, wall, cpu = peak_megabytes(), time.perf_counter(), time.process_time()
    assert read_graphs(path, path.name, options).count == count
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return f"{wall:8.2f} {cpu:8.2f} {peak_megabytes() - memory:10.0f}"


def main() -> None:
    from tests.support.graph_files import WRITERS, rings  # here, so that the readers start bare

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=10_000, help="in the large file")
    parser.add_argument("--only", nargs="+", default=[*WRITERS, SMILES_FILE])
    arguments = parser.parse_args()

    def write(name: str, count: int, folder: str) -> Path:
        path = Path(folder, f"{count}-{name}")
        if name == SMILES_FILE:
            path.write_text("\n".join(["smiles", *(MOLECULES * count)[:count]]))
        else:
            WRITERS[name](rings(count), path)
        return path

    print(f"{'file':16} {'graphs':>8} {'file MB':>8} {'wall s':>8} {'CPU s':>8} {'memory MB':>10}")
    for name in arguments.only:
        for count in (arguments.graphs // 10, arguments.graphs):
            with (
                tempfile.TemporaryDirectory() as folder,
                ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
            ):
                tiny, path = write(name, 2, folder), write(name, count, folder)
                figures = process.submit(measure, tiny, path, count).result()
                print(f"{name:16} {count:8} {path.stat().st_size / 1e6:8.1f} {figures}", flush=True)


if __name__ == "__main__":
    main()
