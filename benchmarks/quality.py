"""Measure how well the default settings fit, beside the peers' recorded figures.

A name selects the rows or tables that it matches or that lie under it, and may hold
wildcards: Q1, Q1/faithful, Q2/heavy, 'Q?/wine'. A row is judged when all of its tables
have run. "unseen" holds tables that no default may be tuned on, and runs only when it
is named. The exit status is 1 if a target is missed or a table fails to run.
"""

import argparse
import json
import sys
import time
import traceback
from pathlib import Path

import pandas as pd
import report
from harness import matches
from studies import all_studies

RECORD = Path(__file__).with_name("recorded_peers.json")


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="*", default=["Q?"], help="rows to run (default: 'Q?')")
    add("--list", action="store_true", help="only print the names of the tables")
    add("--json", type=Path, metavar="FILE", help="write the results, for report.py")
    add("--record", action="store_true", help=f"run only the peers, into {RECORD.name}")
    return parser, parser.parse_intermixed_args()


def record_peers(studies, chosen):
    recorded = json.loads(RECORD.read_text())
    for row, study in studies.items():
        for table in chosen[row] if study.peers else []:
            figures = study.peers(study.tables[table]())
            recorded[f"{row}/{table}"] = {k: round(v, 5) for k, v in figures.items()}
    lines = (f'"{name}": {json.dumps(recorded[name])}' for name in sorted(recorded))
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def run_tables(row, study, names):
    """Print and return the figures of each table that runs."""
    recorded, found = json.loads(RECORD.read_text()), {}
    for table in names:
        start = time.process_time()
        try:
            figures = study.ours(study.tables[table]())
        except Exception:  # one broken table must not cost the whole run
            print(f"  {table} FAILED\n{traceback.format_exc(limit=-2)}", flush=True)
            continue
        figures |= recorded[f"{row}/{table}"] if study.peers else {}
        figures |= study.quoted[table] if study.quoted else {}
        found[table] = {name: float(value) for name, value in figures.items()}
        cells = (f"{name} {value:<8.3f}" for name, value in figures.items())
        seconds = time.process_time() - start
        print(f"  {table:16}", *cells, f"({seconds:.1f} s of CPU)", flush=True)
    return found


def judge(study, found):
    checks = [
        {"what": c.what, "ours": float(c.ours), "peer": c.peer}
        | {"target": c.target, "met": c.met}
        for c in study.judge(pd.DataFrame.from_dict(found, orient="index"))
    ]
    for what, ours, peer, target, verdict in map(report.check_cells, checks):
        print(f"  {verdict:6} {what}: {ours} (target {target})  {peer}".rstrip())
    return checks


def main():
    parser, arguments = parse_arguments()
    studies = all_studies()
    every = [(row, table) for row, study in studies.items() for table in study.tables]
    picked = set()
    for name in arguments.names:
        if not (found := {pair for pair in every if matches("/".join(pair), name)}):
            parser.error(f"nothing matches {name!r}; --list prints the names")
        picked |= found
    chosen = {
        row: [table for table in study.tables if (row, table) in picked]
        for row, study in studies.items()
    }
    if arguments.list:
        print(*("/".join(pair) for pair in every if pair in picked), sep="\n")
        return 0
    if arguments.record:
        record_peers(studies, chosen)
        return 0

    setup, results, missed = report.describe_setup(), {}, []
    for row, study in studies.items():
        if not chosen[row]:
            continue
        print(f"\n{row}  {study.work}", flush=True)
        found = run_tables(row, study, chosen[row])
        checks = judge(study, found) if len(found) == len(study.tables) else []
        if len(found) < len(chosen[row]) or not all(each["met"] for each in checks):
            missed.append(row)
        results[row] = {"work": study.work, "tables": found, "checks": checks}
        if arguments.json:
            arguments.json.write_text(json.dumps({"setup": setup, "rows": results}))
    print(f"\nMissed or failed: {', '.join(missed) or 'none'}.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
