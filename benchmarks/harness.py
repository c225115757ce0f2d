"""Check, time and compare the contenders of one row."""

import math
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

FASTEST = "the fastest peer"
MEGABYTE = 1e6


@dataclass
class Peer:
    """What our time is compared with: another library, or a time allowed."""

    call: Callable[[], Any] | None  # None stands for a call of one second
    factor: float = 1.0  # multiplies the time of the call
    slow: bool = False  # far from the fastest, so a quick run leaves it out
    checked: bool = True  # whether the row's `error` can judge its answer
    own: bool = False  # our own code in another setting, so never reused from a file
    outcome: dict | None = None  # kept, so that rows that share a peer run it once


@dataclass
class Case:
    """One piece of work, and how to judge it."""

    work: str
    ours: Callable[[], Any]
    peers: dict[str, Peer]
    error: Callable[[Any], float]  # of an answer, by a plain oracle
    tolerance: float
    input_bytes: int
    targets: dict[str, float] = field(default_factory=lambda: {FASTEST: 1})
    error_origin: str | None = None  # errors count from this peer's error
    patience: float = 0.8  # seconds; a call that takes longer is timed once


def matches(row: str, pattern: str) -> bool:
    """Return whether a row's name matches a pattern, or lies under one that does."""
    return fnmatchcase(f"{row}/", f"{pattern.rstrip('/')}/*")


def settle() -> None:
    """Wait for BLAS and OpenMP workers, which spin for a while after a call."""
    pause = 0.012  # longer than a tick of the clock that counts other threads
    for _ in range(100):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return


def best_time(call: Callable[[], Any], patience: float) -> tuple[float, Any]:
    """Return the shortest time of some repeats, and the last answer."""
    settle()
    best, spent, repeats = math.inf, 0.0, 0
    while spent < (patience if repeats < 7 else patience / 10):
        answer = None  # freeing the last answer is no part of the call
        start = time.perf_counter()
        answer = call()
        seconds = time.perf_counter() - start
        best, spent, repeats = min(best, seconds), spent + seconds, repeats + 1
    return best, answer


def traced(call: Callable[[], Any]) -> tuple[int, Any]:
    """Return the peak bytes of a call beyond what it returns, and its answer."""
    tracemalloc.start()
    try:
        answer = call()
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return peak - kept, answer


def time_peer(peer: Peer, case: Case, patience: float) -> dict:
    if peer.outcome is None:
        seconds, error = 1.0, None
        if peer.call is not None:
            seconds, answer = best_time(peer.call, patience)
            error = float(case.error(answer)) if peer.checked else None
        peer.outcome = {"seconds": seconds * peer.factor, "error": error}
    return peer.outcome


def measure(
    case: Case, quick: bool, earlier_peers: dict[str, dict], rounds: int = 1
) -> dict:
    """Run one row. Peers found in `earlier_peers` are not run again."""
    patience = case.patience / 4 if quick else case.patience
    peak, answer = traced(case.ours)
    error = float(case.error(answer))
    del answer
    seconds, _ = best_time(case.ours, patience)
    reused = {
        name: earlier_peers[name]
        for name, peer in case.peers.items()
        if name in earlier_peers and not peer.own
    }
    peers = reused | {
        name: time_peer(peer, case, patience)
        for name, peer in case.peers.items()
        if name not in reused and not (quick and peer.slow)
    }
    # On a shared machine speed drifts, so each side needs chances at a quiet spell.
    for _ in range(rounds - 1):
        seconds = min(seconds, best_time(case.ours, patience)[0])
        fastest = min((outcome["seconds"] for outcome in peers.values()), default=0)
        for name, outcome in peers.items():
            peer, is_close = case.peers[name], outcome["seconds"] < 3 * fastest
            if peer.call is not None and name not in reused and is_close:
                again = best_time(peer.call, patience)[0] * peer.factor
                outcome["seconds"] = min(outcome["seconds"], again)

    origin = peers[case.error_origin]["error"] if case.error_origin else 0.0
    right = bool(error - origin <= case.tolerance)
    comparisons = []
    for name, target in case.targets.items():
        if name == FASTEST and peers:
            name = min(peers, key=lambda name: peers[name]["seconds"])
        if name in peers:
            peer = peers[name]
            ratio = peer["seconds"] / seconds
            comparisons.append(
                {
                    "peer": name,
                    "seconds": peer["seconds"],
                    "error": None if peer["error"] is None else peer["error"] - origin,
                    "ratio": ratio,
                    "target": target,
                    "met": right and ratio >= target,
                }
            )
    return {
        "work": case.work,
        "seconds": seconds,
        "error": error - origin,
        "tolerance": case.tolerance,
        "right": right,
        "peak_mb": peak / MEGABYTE,
        "allowed_mb": 4 * case.input_bytes / MEGABYTE + 150,
        "comparisons": comparisons,
        "peers": peers,
        "reused": bool(reused),
    }
