"""Measures time and memory, and prints ratios."""

import ctypes
import os
import platform
import re
import time
from pathlib import Path

from tables import geometric_mean

os.environ["KNNREG_COMPILE"] = "wait"  # so that no other process runs beside a timing


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def best_time(work, seconds=0.4, least=2):
    """The best of the runs that fit in the time, once other libraries' threads are idle."""
    time.sleep(0.05)
    times = []
    while len(times) < least or (sum(times) < seconds and len(times) < 2000):
        times.append(timed(work)[0])
    return min(times)


def peak_megabytes(work):
    """How far the work raises the resident memory of this process. Linux only; else NaN."""
    status = Path("/proc/self/status")
    if not status.exists():
        return float("nan")

    def kilobytes(field):
        return int(re.search(rf"{field}:\s+(\d+)", status.read_text())[1])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = kilobytes("VmRSS")
    work()
    return (kilobytes("VmHWM") - before) / 1024


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            return f"{seconds / size:.3g} {unit}"


class Scoreboard:
    """Prints a Markdown row for each case, and a summary of the ratios."""

    def __init__(self, only, *extra):
        self.only, self.ratios = re.compile(only), {}
        print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
        self.row("case", "knnreg", "rival", "its time", "ratio", *extra)
        self.row(*["---"] * (5 + len(extra)))

    def wants(self, case):
        return bool(self.only.search(case))

    def row(self, *cells):
        print("|", " | ".join(cells), "|", flush=True)

    def add(self, case, ours, rival, theirs, *extra):
        self.ratios[case] = theirs / ours
        self.row(case, duration(ours), rival, duration(theirs), f"{theirs / ours:.2f}", *extra)

    def race(self, case, ours, rival, theirs):
        if self.wants(case):
            ours()
            slow = timed(theirs)[0]
            self.add(
                case,
                best_time(ours),
                rival,
                slow if slow > 3 else min(slow, best_time(theirs, least=1)),
            )

    def summarize(self, target=2):
        ratios = self.ratios
        worst = min(ratios, key=ratios.get)
        print(
            f"\n{len(ratios)} cases; geometric mean {geometric_mean(ratios.values()):.2f}; "
            f"{sum(ratio < target for ratio in ratios.values())} below {target}; "
            f"worst {ratios[worst]:.2f} ({worst})"
        )
