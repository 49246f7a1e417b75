"""The measures of the local sandbox's processes: starting them, and keeping them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from .clients import INTERPRETERS, OURS
from .inputs import MIB
from .jobs import Chat, Failed, Sampler
from .processes import Usage
from .targets import Comparison, Figure

SMALL_SCRIPT = Chat(1, local=True, in_turn=True)
BARE = ("python",)


def measures(sampler: Sampler, size: Callable[[int], int]) -> Iterator[Comparison]:
    def added(job: Chat, client: str, part: Callable[[Usage], float]) -> float:
        """What each further live worker adds, so without the program's own start."""
        few, many = (sampler.sample(client, replace(job, runs=runs)) for runs in (2, job.runs + 2))
        if many.capped:
            raise Failed("was stopped at the time cap")
        return (part(many.at_end) - part(few.at_end)) / job.runs

    def cpu(job: Chat, client: str) -> Figure:
        return Figure(added(job, client, lambda usage: usage.cpu_seconds), "s")

    def memory(job: Chat, most: int, client: str) -> Figure:
        each = added(job, client, lambda usage: usage.proportional_bytes)
        return Figure(each / MIB, "MiB", allowance=most)

    def each_run(job: Chat, client: str) -> Figure:
        sample = sampler.sample(client, job)
        return Figure(sample.seconds / job.runs, "s", sample.capped)

    def idle_cpu(job: Chat, client: str) -> Figure:
        sample = sampler.sample(client, job)
        return Figure(sample.later.cpu_seconds - sample.at_end.cpu_seconds, "s", allowance=1e-4)

    def processes(job: Chat, client: str) -> Figure:
        # The other two are the client and the workers' parent.
        return Figure(sampler.sample(client, job).later.processes - 2, "", allowance=job.kept)

    plain = replace(SMALL_SCRIPT, runs=size(100), kept=1000)
    pandas = replace(plain, runs=size(20), startup="import pandas")
    for name, job, peers, ratio, most in (
        ("plain", plain, ("python", "monty"), 10, 4),
        ("pandas", pandas, BARE, 30, 6),
    ):
        key, clients = f"worker/{name}", (OURS, *peers)
        title, target = "CPU time to start a worker and run a script", f"{ratio}× bare Python"
        yield Comparison(f"{key}/cpu", title, clients, partial(cpu, job), ratio, target, BARE)
        title, take = "Proportional memory of each live worker", partial(memory, job, most)
        yield Comparison(f"{key}/memory", title, clients, take, 1, f"at most {most} MiB", ())

    title = "A conversation with one small script, back to back"
    clients, take = (OURS, *INTERPRETERS), partial(each_run, replace(plain, kept=0))
    yield Comparison("worker/conversation", title, clients, take, 10, "10× bare Python", BARE)

    crowd = replace(plain, runs=size(1000))
    title, take = f"CPU time in a second, while {crowd.runs:,} wait", partial(idle_cpu, crowd)
    yield Comparison("worker/waiting/cpu", title, (OURS,), take, 1, "under 0.1 ms", ())
    title, take = "Workers left under a cap of 128", partial(processes, replace(crowd, kept=128))
    yield Comparison("worker/waiting/processes", title, (OURS,), take, 1, "at most 128", ())
