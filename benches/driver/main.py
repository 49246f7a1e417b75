"""Measures Toolwright beside its peers on a loopback server, and prints Markdown tables."""

import argparse
import resource
import shlex
import subprocess
import sys
import time

from . import clients
from .clients import CLIENTS, FLOOR, OURS, PEERS
from .jobs import Sampler
from .measures import Catalogue
from .table import Report, describe_setup
from .targets import Comparison, Growth, Measure


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    if unknown := set(options.clients) - set(CLIENTS):
        parser.error(f"no client {', '.join(unknown)}: choose from {', '.join(CLIENTS)}")
    catalogue = Catalogue(Sampler(options.cap, options.repeats, options.budget), options.shrink)
    measures = [measure for measure in catalogue.measures() if _is_wanted(measure, options)]
    for pattern in options.only:
        if not any(_matches(measure, pattern) for measure in measures):
            parser.error(f"no measure of these clients matches {pattern}: see --list")
    if options.list:
        print("\n".join(measure.key for measure in measures))
        return 0

    names = [
        name
        for name in CLIENTS
        if name in options.clients and any(name in _clients(measure) for measure in measures)
    ]
    try:
        for name in ("server", *names):
            clients.build(name)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"could not build {name}: {error}", file=sys.stderr)
        return 1
    # Concurrent runs need a socket each.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    return _report(measures, names)


def _report(measures: list[Measure], names: list[str]) -> int:
    start = time.monotonic()
    print(f"- Command: `{shlex.join(['benches/run', *sys.argv[1:]])}`")
    describe_setup(names)
    report = Report(names)
    if comparisons := [measure for measure in measures if isinstance(measure, Comparison)]:
        report.comparisons(comparisons)
    if growth := [measure for measure in measures if isinstance(measure, Growth)]:
        report.growth(growth)
    report.notes()
    print(f"took {time.monotonic() - start:.0f} s", file=sys.stderr)
    return int(any(client in (OURS, FLOOR) for client, _ in report.failures))


def _is_wanted(measure: Measure, options: argparse.Namespace) -> bool:
    if set(_clients(measure)).isdisjoint(options.clients):
        return False
    if options.only:
        return any(_matches(measure, pattern) for pattern in options.only)
    # Build times take minutes to get, and say little with no peer beside them.
    return not (_matches(measure, "build") and set(PEERS).isdisjoint(options.clients))


def _clients(measure: Measure) -> tuple[str, ...]:
    return measure.clients if isinstance(measure, Comparison) else (OURS,)


def _matches(measure: Measure, pattern: str) -> bool:
    return set(pattern.split("/")) <= set(measure.key.split("/"))


def _parser() -> argparse.ArgumentParser:
    def names(text: str) -> list[str]:
        return text.split(",")

    def positive(text: str) -> int:
        if int(text) < 1:
            raise ValueError(text)
        return int(text)

    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    add = parser.add_argument
    add("--only", type=names, default=[], help="parts of keys, such as w1/threads,dispatch")
    add("--clients", type=names, default=CLIENTS, help=f"some of {','.join(CLIENTS)}")
    add("--list", action="store_true", help="print the keys of the chosen measures, and stop")
    add("--cap", type=positive, default=10, help="seconds after which a job is stopped (10)")
    add("--repeats", type=positive, default=5, help="runs to take the median of (5)")
    add("--budget", type=float, default=1, help="seconds after which a job is not repeated (1)")
    add("--shrink", type=positive, default=1, help="divide the sizes by this, to try things out")
    return parser
