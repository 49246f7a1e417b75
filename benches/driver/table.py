"""Takes the figures and prints them as Markdown, a row at a time."""

import os
import platform
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from . import clients
from .clients import FLOOR, OURS
from .jobs import Failed
from .targets import Comparison, Figure, Growth


@dataclass
class Report:
    clients: list[str]
    failures: list[tuple[str, str]] = field(default_factory=list)

    def comparisons(self, measures: list[Comparison]) -> None:
        floor = ["Ours ÷ floor"] * (FLOOR in self.clients)
        _heading(["Key", "Measure", "Target", *self.clients, *floor, "Peer ÷ ours", "Result"])
        for measure in measures:
            cells: dict[str, Figure | str] = {
                name: self._take(name, partial(measure.take, name))
                for name in self.clients
                if name in measure.clients
            }
            figures = {name: cell for name, cell in cells.items() if isinstance(cell, Figure)}
            shown = [cells.get(name, "") for name in self.clients]
            if floor:
                both = OURS in figures and FLOOR in figures
                shown.append(f"{figures[OURS].value / figures[FLOOR].value:.2f}×" if both else "")
            target = measure.target or f"{measure.ratio}×"
            _row([f"`{measure.key}`", measure.title, target, *shown, *measure.judge(figures)])

    def growth(self, measures: list[Growth]) -> None:
        _heading(["Key", "Measure", "Target", "Usual size", "Ten times", "Growth", "Result"])
        for measure in measures:
            sizes = (measure.size, 10 * measure.size)
            usual, tenfold = (self._take(OURS, partial(measure.take, size)) for size in sizes)
            verdict = ("", "")
            if isinstance(usual, Figure) and isinstance(tenfold, Figure):
                verdict = measure.judge(usual, tenfold)
            title = measure.title.format(" / ".join(f"{size:,}" for size in sizes))
            _row([f"`{measure.key}`", title, f"at most {Growth.LIMIT}×", usual, tenfold, *verdict])

    def notes(self) -> None:
        print()
        for number, (client, reason) in enumerate(self.failures, 1):
            print(f"{number}. {client}: `{reason.replace('`', '')}`")

    def _take(self, client: str, take: Callable[[], Figure]) -> Figure | str:
        """The figure, or a reference to the note that says why there is none."""
        try:
            return take()
        except Failed as error:
            failure = (client, str(error))
            if failure not in self.failures:
                self.failures.append(failure)
            return f"failed ({self.failures.index(failure) + 1})"


def describe_setup(names: list[str]) -> None:
    versions = list(dict.fromkeys(clients.version(name) for name in names if name != FLOOR))
    tools = [clients.output("rustc", "--version"), f"Python {platform.python_version()}"]
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()}"
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    print(f"- Versions: {', '.join(versions + tools)}")
    print(f"- Hardware: {cpu}, {memory:.0f} GiB, Linux {platform.release()}")
    print(f"- Load average at the start: {os.getloadavg()[0]:.1f}")


def _heading(columns: list[str]) -> None:
    print()
    _row(columns)
    _row(["---"] * len(columns))


def _row(cells: Iterable[object]) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
