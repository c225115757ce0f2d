"""Run sklearn_dens beside each installed peer: check the answers, print the ratios.

A name selects the rows that it matches or that lie under it, and may hold
wildcards: S1, S6/d8, 'S?', 'wide/GradientGMM.*/1e6'. "targets" means S1 to S9 and
the limit, and "real" means R1 to R9 and the growth of default fits.

The exit status is 1 if a row fails to run, gives a wrong answer or
misses a target. With --scale, a missed target does not count.
"""

import argparse
import json
import sys
import traceback
from pathlib import Path

import datasets
import report
from groups import all_rows
from harness import matches, measure

ALIASES = {"targets": ["S?", "limit"], "real": ["R?", "growth"]}
QUICK = ["S[134689]", "S2/d2", "S5/d2", "S7/fit/d32", "S7/score_samples", "limit"]


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="*", help="rows to run (default: all)")
    add("--list", action="store_true", help="only print the names of the rows")
    add(
        "--quick",
        action="store_true",
        help="fewer repeats, no slow peers and, without names, only the main rows",
    )
    add("--rounds", type=int, default=1, help="time us and the peers in so many turns")
    add("--json", type=Path, metavar="FILE", help="write the results, for report.py")
    add(
        "--reuse",
        type=Path,
        metavar="FILE",
        help="while tuning: take other libraries' times from these earlier results",
    )
    add("--scale", type=float, default=1.0, help="multiply the numbers of rows")
    return parser, parser.parse_intermixed_args()


def selects(name, row):
    return any(matches(row, pattern) for pattern in ALIASES.get(name, [name]))


def main():
    parser, arguments = parse_arguments()
    names = arguments.names or (QUICK if arguments.quick else ["*"])
    rows = all_rows()
    for name in names:
        if not any(selects(name, row) for row in rows):
            parser.error(f"no row matches {name!r}; --list prints them all")
    chosen = [row for row in rows if any(selects(name, row) for name in names)]
    if arguments.list:
        print("\n".join(chosen))
        return 0

    datasets.scale = arguments.scale
    setup = report.describe_setup(arguments.scale)
    earlier = json.loads(arguments.reuse.read_text())["rows"] if arguments.reuse else {}
    printer = report.Printer(setup, chosen)
    results, failed = {}, []
    for row in chosen:
        try:
            case = rows[row]()
            before = earlier.get(row, {})
            known = before["peers"] if before.get("work") == case.work else {}
            results[row] = measure(case, arguments.quick, known, arguments.rounds)
        except Exception:  # one broken row must not cost the whole run
            failed.append(row)
            print(f"{row} FAILED\n{traceback.format_exc(limit=-2)}", flush=True)
            continue
        printer.print_row(row, results[row])
        if arguments.json:
            arguments.json.write_text(json.dumps({"setup": setup, "rows": results}))
    printer.print_summary(results, failed)
    if arguments.scale == 1:
        passed = (report.share_of_target(row) >= 1 for row in results.values())
    else:
        passed = (row["right"] for row in results.values())
    return int(bool(failed) or not all(passed))


if __name__ == "__main__":
    sys.exit(main())
