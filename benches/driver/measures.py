"""Every measure and its target. To add one, yield it from one of the methods of `Catalogue`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from . import builds, inputs, workers
from .clients import FLOOR, OURS
from .inputs import KIB, MIB, compact, rows
from .jobs import Chat, Dispatch, Job, Protocol, Sampler, Solo
from .targets import Comparison, Figure, Growth, Measure

# The ways to run a conversation, and for each the ratio that is its target.
Targets = dict[str, float]


@dataclass(frozen=True)
class Catalogue:
    sampler: Sampler
    shrink: int

    def measures(self) -> Iterator[Measure]:
        yield from self.messages()
        yield from self.openai("responses")
        yield from self.openai("chat")
        yield from workers.measures(self.sampler, self.size)
        yield from self.dispatch()
        yield from self.builds()
        yield from self.growth()

    def workloads(self, protocol: Protocol) -> dict[str, tuple[str, Chat]]:
        """The title and the job of each kind of conversation."""
        w1 = Chat(self.size(200), rows(2 * KIB), protocol=protocol)
        w2 = replace(w1, pauses=self.size(2000))
        w3 = replace(w1, pauses=1, calls=self.size(100), tool_ms=20)
        w4 = replace(w1, pauses=self.size(20), rows=rows(MIB))
        non_ascii = replace(w1, rows=rows(2 * KIB, inputs.NON_ASCII))
        nested = replace(w1, filter=compact(inputs.FILTER))
        small = Chat(self.size(50), calls=40, protocol=protocol)
        crowd = replace(w1, pauses=20, runs=self.size(1000))
        return {
            "w1": (f"{w1.pauses} pauses, 2 KB each", w1),
            "w2": (f"{w2.pauses:,} pauses, 2 KB each", w2),
            "w3": (f"{w3.calls} calls of 20 ms in one pause, time above 20 ms", w3),
            "w4": (f"{w4.pauses} pauses, 1 MiB each", w4),
            "non-ascii": ("w1 in Russian and Japanese", non_ascii),
            "nested": ("w1 with 1 KB of nested arguments", nested),
            "small": (f"{small.pauses} pauses of 40 tiny results", small),
            "concurrent": (f"{crowd.runs:,} runs of 20 pauses", crowd),
        }

    def messages(self) -> Iterator[Comparison]:
        def targets(whole: float, threads: float) -> Targets:
            return _both("whole/", whole) | _both("threads/", threads)

        timed, memory = partial(self.timed, "messages"), partial(self.memory, "messages")
        yield from timed("w1", targets(whole=5, threads=5))
        yield from timed("w2", targets(whole=5, threads=10))
        yield from timed("w3", targets(whole=2, threads=2))
        yield from timed("w4", targets(whole=4, threads=2))
        for name in ("w2", "w4"):
            yield from memory(name, targets(whole=2, threads=2), or_history=True)
        for name in ("non-ascii", "nested", "small"):
            yield from timed(name, _both("whole/", 5) | {"threads/sse": 5})
        yield from self.deltas("messages")
        yield from timed("concurrent", targets(whole=2, threads=2))
        yield from memory("concurrent", targets(whole=2, threads=2), or_history=False)

    def openai(self, protocol: Protocol) -> Iterator[Comparison]:
        timed = partial(self.timed, protocol)
        yield from timed("w1", _both("", 5))
        yield from timed("w2", {"json": 5})
        yield from timed("w4", _both("", 4))
        yield from timed("nested", _both("", 5))
        yield from timed("small", _both("", 5))
        yield from self.deltas(protocol)
        yield from timed("concurrent", _both("", 2))
        yield from self.memory(protocol, "concurrent", _both("", 2), or_history=False)

    def deltas(self, protocol: Protocol) -> Iterator[Comparison]:
        for name, delta in (("ascii", " and so on"), ("non-ascii", " и так\n等々 🚕")):
            reply = Chat(0, deltas=self.size(50_000), delta=delta, protocol=protocol)
            title, take = f"A reply of {reply.deltas:,} deltas", partial(self.seconds, reply)
            yield Comparison(_key(protocol, "deltas", name), title, _clients(reply), take, 2)

    def dispatch(self) -> Iterator[Comparison]:
        def quote(item: str) -> Dispatch:
            arguments = compact({"item": item, "quantity": 3, "express": True})
            expected = compact({"item": item, "cents": 450})
            return Dispatch("quote", arguments, expected, self.size(200_000))

        def nanoseconds(job: Dispatch, client: str) -> Figure:
            time = self.seconds(job, client)
            return Figure(time.value * 1e9 / job.calls, "ns", time.capped)

        result = {"n": 7, "terms": inputs.CLAUSES * inputs.TERMS_PER_CLAUSE, "rows": []}
        arguments = compact({"n": 7, "filter": inputs.FILTER})
        nested = Dispatch("work", arguments, compact(result), self.size(10_000))
        clients = (OURS, "rig", "misanthropic", "rmcp", FLOOR)
        for key, job, ratio in (
            ("plain", quote("notebook"), 2),
            ("non-ascii", quote(inputs.NON_ASCII), 2),
            ("nested", nested, 1.3),
        ):
            title, take = "One call, JSON in to JSON out", partial(nanoseconds, job)
            target = f"{ratio}× rmcp"
            yield Comparison(f"dispatch/{key}", title, clients, take, ratio, target, ("rmcp",))

    def builds(self) -> Iterator[Comparison]:
        def cpu(client: str) -> Figure:
            return Figure(builds.cold(client).cpu_seconds, "s")

        def crates(client: str) -> Figure:
            return Figure(builds.cold(client).crates, "")

        def added(verb: str, client: str) -> Figure:
            return Figure(builds.added_seconds(client, verb, self.size(100)), "s")

        apps = (OURS, "anthropic", "rig", "misanthropic")
        title = "Cold debug build of a one-tool app, CPU time"
        target = "below both the Rust SDK and rig"
        yield Comparison("build/cold/cpu", title, apps, cpu, 1, target, ("anthropic", "rig"))
        title, target = "Crates compiled for it", "fewer than misanthropic"
        yield Comparison("build/cold/crates", title, apps, crates, 1, target, ("misanthropic",))
        with_macros = (OURS, "rig", "misanthropic", "rmcp")
        for verb in ("check", "build"):
            title = f"CPU time that {self.size(100)} tools add to `cargo {verb}` after an edit"
            take = partial(added, verb)
            yield Comparison(f"build/tools/{verb}", title, with_macros, take, 2)

    def growth(self) -> Iterator[Growth]:
        def grown(key: str, title: str, size: int, job: Callable[[int], Job]) -> Growth:
            return Growth(key, title, self.size(size), lambda size: self.seconds(job(size), OURS))

        thread = partial(Chat, rows=rows(2 * KIB), threads=True)
        local = partial(Chat, local=True)
        yield grown("pauses/sse", "{} pauses in a thread", 200, thread)
        yield grown("pauses/json", "{} pauses in a thread", 200, partial(thread, stream=False))
        title = "{} pauses in a thread, with checkpoints in files"
        yield grown("checkpoints", title, 100, partial(thread, checkpoints=True))
        yield grown("local/small", "{} small calls from the local sandbox", 2000, local)
        title = "{} × a result of 10 MB to the local sandbox"
        yield grown("local/large", title, 1, partial(local, rows=rows(10_000_000)))
        for key, chat in (("hosted", thread), ("local", partial(local, rows=rows(2 * KIB)))):
            title = f"{{}} calls in turn at a round trip of 50 ms, {key} sandbox"
            yield grown(f"latency/{key}", title, 10, partial(chat, round_trip_ms=50))
        yield grown("emulator", "{} threaded pauses, emulator", 100, partial(Solo, "emulator"))
        yield grown("agent-build", "`build()`, {} run-time tools", 100, partial(Solo, "build"))
        yield grown("mcp/calls", "{} MCP calls in turn over HTTP", 500, partial(Solo, "mcp-calls"))
        yield grown("mcp/list", "Bridging a server of {} tools", 100, partial(Solo, "mcp-list"))
        yield grown("report", "A report of {} calls", 1000, partial(Solo, "report"))
        title = "100 searches from a local script among {} deferred tools"
        yield grown("search", title, 100, partial(Solo, "search", units=100))
        yield grown("delegate", "{} calls of an agent as a tool", 100, partial(Solo, "delegate"))
        title = "A file of {} MiB to a local script and back"
        yield grown("attachment", title, 3, partial(Solo, "file"))
        yield grown("typed", "A typed answer of {} rows", 1000, partial(Solo, "typed"))
        yield from self.stored(grown)

    def stored(
        self, grown: Callable[[str, str, int, Callable[[int], Job]], Growth]
    ) -> Iterator[Growth]:
        title = "{} journalled calls in turn, no store (target: 30 µs each)"
        yield replace(grown("journal/memory", title, 1000, partial(Solo, "journal")), most=0.3)
        title = "{} such calls, awaited in `main` itself (target: 30 µs each)"
        yield replace(grown("journal/main", title, 1000, partial(Solo, "journal-main")), most=0.3)
        title = "{} journalled calls in turn, `FileStore`"
        yield grown("journal/file", title, 100, partial(Solo, "journal-file"))
        title = "{} journalled calls in one gather, `FileStore`"
        yield grown("journal/gather", title, 1000, partial(Solo, "journal-gather"))
        for job, how in (("replay", "in turn"), ("replay-gather", "in one gather")):
            title = f"Loading and replaying {{}} calls {how} (target: 0.3 s)"
            yield replace(grown(f"journal/{job}", title, 1000, partial(Solo, job)), most=0.3)
        title = "Importing, storing, loading, forking, reading and trimming {} questions"
        yield grown("conversation", title, 500, partial(Solo, "conversation"))

    def timed(self, protocol: Protocol, name: str, targets: Targets) -> Iterator[Comparison]:
        title, chat = self.workloads(protocol)[name]
        for mode, ratio in targets.items():
            key, job = _key(protocol, name, mode, "time"), _in_mode(chat, mode)
            yield Comparison(key, title, _clients(job), partial(self.seconds, job), ratio)

    def memory(
        self, protocol: Protocol, name: str, targets: Targets, or_history: bool
    ) -> Iterator[Comparison]:
        def peak(job: Chat, client: str) -> Figure:
            sample = self.sampler.sample(client, job)
            allowance = sample.history_bytes / MIB + 12 if or_history else 0
            return Figure(sample.peak_bytes / MIB, "MiB", sample.capped, allowance)

        _, chat = self.workloads(protocol)[name]
        for mode, ratio in targets.items():
            key, job = _key(protocol, name, mode, "memory"), _in_mode(chat, mode)
            target = f"{ratio}×, or history + 12 MiB" if or_history else ""
            yield Comparison(key, "Peak memory", _clients(job), partial(peak, job), ratio, target)

    def seconds(self, job: Job, client: str) -> Figure:
        sample = self.sampler.sample(client, job)
        tool_seconds = job.tool_ms / 1000 if isinstance(job, Chat) else 0
        return Figure(sample.seconds - tool_seconds, "s", sample.capped)

    def size(self, usual: int) -> int:
        return max(1, usual // self.shrink)


def _both(history: str, ratio: float) -> Targets:
    """One target, with streaming off and on."""
    return {f"{history}json": ratio, f"{history}sse": ratio}


def _in_mode(chat: Chat, mode: str) -> Chat:
    return replace(chat, threads=mode.startswith("threads"), stream=mode.endswith("sse"))


def _key(protocol: Protocol, *parts: str) -> str:
    return "/".join(parts if protocol == "messages" else (protocol, *parts))


def _clients(chat: Chat) -> tuple[str, ...]:
    """The clients that have what `chat` needs."""
    if chat.protocol != "messages":
        return (OURS, "rig", "async-openai")
    whole_history = () if chat.threads else ("rig", "misanthropic")
    has_floor = not (chat.stream or chat.tool_ms or chat.runs > 1)
    return (OURS, "anthropic", *whole_history, "typescript", *([FLOOR] if has_floor else []))
