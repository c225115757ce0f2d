"""Turn the JSON of run.py or quality.py into a table or a plot for the manual.

Of several files, the last that holds a row counts.
"""

import argparse
import json
import platform
import re
import time
from collections import defaultdict
from importlib.metadata import distributions
from pathlib import Path

from sklearn_dens._native import dispatch, threads

LIBRARIES = {
    *("sklearn-dens", "numpy", "scipy", "scikit-learn", "scikit-learn-intelex"),
    *("mlpack", "kdepy", "pykdtree", "pynanoflann", "faiss-cpu"),
}
HEADINGS = "ours", "peer", "its time", "ratio", "target", "", "error", "its error", "MB"


def describe_setup(scale=1):
    cpuinfo = Path("/proc/cpuinfo")
    details = cpuinfo.read_text() if cpuinfo.exists() else ""
    model = re.search("model name.*: (.*)", details)
    processor = model[1] if model else platform.machine()
    versions = {
        f"{package.name} {package.version}"
        for package in distributions()
        if package.name.lower().replace("_", "-") in LIBRARIES
    }
    return (
        f"{processor}, {threads.default_thread_count()} threads, {dispatch.target} "
        f"kernels, {platform.system()}. Python {platform.python_version()}, "
        f"{', '.join(sorted(versions, key=str.lower))}."
        + ("" if scale == 1 else f" Data shrunk to {scale:g} of their size.")
    )


def figure(value):
    """Return three significant digits, without an exponent."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds):
    if seconds < 1e-3:
        return f"{figure(seconds * 1e6)} µs"
    return f"{figure(seconds * 1e3)} ms" if seconds < 1 else f"{figure(seconds)} s"


def within_memory(result):
    return result["peak_mb"] <= result["allowed_mb"]


def share_of_target(result):
    """Return a row's worst ratio over its target; 0 for a wrong or wasteful answer."""
    if not (result["right"] and within_memory(result)):
        return 0
    ratios = (each["ratio"] / each["target"] for each in result["comparisons"])
    return min(ratios, default=1)


def check_cells(check):
    """Return the cells of one target of quality.py."""
    verdict = "met" if check["met"] else "MISSED"
    return check["what"], figure(check["ours"]), check["peer"], check["target"], verdict


def lines(result):
    """Return the cells under HEADINGS: one line for each target of a row."""
    ours = duration(result["seconds"])
    error = f"{result['error']:.1e}" + ("" if result["right"] else " WRONG")
    memory = f"{result['peak_mb']:.0f} of {result['allowed_mb']:.0f}"
    memory += "" if within_memory(result) else " OVER"
    cells = []
    for other in result["comparisons"]:
        peer = other["peer"] + " (reused)" * result["reused"]
        ratios = f"{figure(other['ratio'])}x", f"{other['target']:g}x"
        verdict = "met" if other["met"] else "MISSED"
        its_time = duration(other["seconds"])
        its_error = "" if other["error"] is None else f"{other['error']:.1e}"
        cells.append([ours, peer, its_time, *ratios, verdict, error, its_error, memory])
        ours = error = memory = ""
    return cells or [[ours, "", "", "", "", "", error, "", memory]]


class Printer:
    """Prints each row as it finishes, then the rows that need work."""

    def __init__(self, setup, names):
        self.start = time.perf_counter()
        self.layout = (
            f"{{:{max(map(len, names))}}} "
            "{:>8}  {:25} {:>8} {:>8} {:>6} {:6} {:>8} {:>9}  {}"
        )
        print(f"{setup}\n\n{self.layout.format('', *HEADINGS)}", flush=True)

    def print_row(self, name, result):
        for cells in lines(result):
            print(self.layout.format(name, *cells).rstrip(), flush=True)
            name = ""

    def print_summary(self, results, failed):
        shares = {name: share_of_target(row) for name, row in results.items()}
        behind = sorted((name for name in shares if shares[name] < 1), key=shares.get)
        print(
            f"\n{len(results) - len(behind)} rows met, {len(behind)} missed and "
            f"{len(failed)} failed in {time.perf_counter() - self.start:.0f} s.",
            *failed,
        )
        if behind and len(results) > 20:
            print("\nFurthest from the target first:")
            for name in behind:
                self.print_row(name, results[name])


def speed_table(setup, results):
    """Return a reStructuredText table, below the hardware and versions."""
    rows = [["Row", "Work", *map(str.capitalize, HEADINGS[:-1]), "Peak MB"]]
    for name, result in results.items():
        first = [name, result["work"]]
        for cells in lines(result):
            rows.append(first + cells)
            first = ["", ""]
    return list_table(setup, rows)


def quality_table(setup, results):
    """Return a reStructuredText table of the targets of quality.py."""
    rows = [["Row", "Work", "Measure", "Ours", "Peer", "Target", ""]]
    for name, result in results.items():
        first = [name, result["work"]]
        for check in result["checks"]:
            rows.append([*first, *check_cells(check)])
            first = ["", ""]
    return list_table(setup, rows)


def list_table(setup, rows):
    body = ("   * - " + "\n     - ".join(row) for row in rows)
    text = "\n".join([setup, "", ".. list-table::", "   :header-rows: 1", "", *body])
    return re.sub(" +$", "", text, flags=re.MULTILINE) + "\n"


def plot(setup, results, path):
    """Draw time against N from the rows named curve/PANEL/N."""
    from matplotlib.figure import Figure

    panels = defaultdict(lambda: defaultdict(dict))
    for name, result in results.items():
        if name.startswith("curve/"):
            curves = panels[result["work"].partition(";")[0]]
            n_rows = float(name.rpartition("/")[2])
            for library, each in ({"sklearn_dens": result} | result["peers"]).items():
                curves[library][n_rows] = each["seconds"]
    if not panels:
        raise SystemExit("Nothing to plot: run `run.py curve --json FILE` first.")

    canvas = Figure(figsize=(4.4 * len(panels), 4.2), layout="constrained")
    grid = canvas.subplots(1, len(panels), squeeze=False)
    for axes, (title, curves) in zip(grid[0], panels.items(), strict=True):
        for library, times in curves.items():
            ours = library == "sklearn_dens"
            style = {"color": "black", "lw": 2.5} if ours else {"lw": 1.2, "ms": 4}
            points = zip(*sorted(times.items()), strict=True)
            axes.loglog(*points, "o-", label=library, **style)
        axes.set(xlabel="rows, N", ylabel="seconds")
        axes.set_title(title, size="medium")
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
    canvas.supxlabel(setup.partition(". Python")[0], size="small", color="gray")
    canvas.savefig(path, dpi=130)


TABLES = {"speed": speed_table, "quality": quality_table}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=[*TABLES, "plot"])
    parser.add_argument("files", nargs="+", type=Path, help="files written by --json")
    parser.add_argument("-o", "--output", type=Path, required=True)
    arguments = parser.parse_args()
    runs = [json.loads(file.read_text()) for file in arguments.files]
    setup = runs[0]["setup"]
    if any(run["setup"] != setup for run in runs):
        parser.error("the files differ in hardware, versions or scale")
    results = {name: row for run in runs for name, row in run["rows"].items()}
    if arguments.kind in TABLES:
        text = TABLES[arguments.kind](setup, results)
        arguments.output.write_text(text, encoding="utf-8")
    else:
        plot(setup, results, arguments.output)


if __name__ == "__main__":
    main()
