"""Runs scripts, and turns their tool calls into frames on a pipe. wire.rs describes the frames.

This shares a process with the scripts, so it is a convenience and never a defence.
"""

from __future__ import annotations

import _thread
import ast
import asyncio
import builtins
import contextlib
import inspect
import io
import itertools
import json
import linecache
import os
import select
import socket
import struct
import sys
import threading
import time
import traceback
import types
import weakref
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

TO_HOST = struct.Struct("<cI")
FROM_HOST = struct.Struct("<cQQ")
CALL = struct.Struct("<cIQ")
PAUSE = TO_HOST.pack(b"P", 0)
OUT_OF_MEMORY = TO_HOST.pack(b"M", 0)
CHUNK = 1 << 16
NEXT_SCRIPT = 0  # The host sends each script as the answer to this id.
SPIN = 20e-6  # Seconds to stay awake for a quick answer, as waking a sleeping core takes longer.
STARTUP = "<script at start-up>"
PATIENCE = 100  # Turns of a busy event loop after which its calls are sent anyway.


class ToolError(Exception):
    """A tool reported a failure."""

    __module__ = "builtins"


class Pipes:
    """The two pipes to the host, moved out of the way of standard input and output."""

    def __init__(self) -> None:
        self.incoming, self.outgoing = os.dup(0), os.dup(1)
        self.received = bytearray()
        self.writing = threading.RLock()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.read: Callable[[], bytes] = lambda: os.read(self.incoming, CHUNK)
        _thread.start_new_thread(self.relay() if os.name == "nt" else self.watch, ())

    def watch(self) -> None:
        """Ends even a busy script once the host is gone."""
        hangup = select.poll()
        hangup.register(self.incoming, select.POLLHUP)
        hangup.poll()
        os._exit(1)

    def relay(self) -> Callable[[], None]:
        """Windows can wait on sockets only, so there a thread copies the pipe into one."""
        pipe, (near, far) = self.incoming, socket.socketpair()
        self.incoming, self.read = near.fileno(), lambda: near.recv(CHUNK)

        def copy() -> None:
            while data := os.read(pipe, CHUNK):
                far.sendall(data)
            os._exit(1)

        return copy

    def write(self, frames: bytes) -> None:
        with self.writing:
            sent = os.write(self.outgoing, frames)
            while sent < len(frames):
                sent += os.write(self.outgoing, memoryview(frames)[sent:])

    def send(self, kind: bytes, payload: bytes) -> None:
        self.write(TO_HOST.pack(kind, len(payload)) + payload)

    def give_up(self) -> None:
        """Reports that memory has run out, without needing any."""
        os.write(self.outgoing, OUT_OF_MEMORY)
        os._exit(1)

    def is_readable(self) -> bool:
        return bool(select.select((self.incoming,), (), (), 0)[0])

    def receive(self) -> list[tuple[int, bool, str]]:
        """Reads once, and returns the answers that are now complete: (id, failed, text)."""
        received, answers = self.received, []
        try:
            received += self.read() or os._exit(1)
            while len(received) >= FROM_HOST.size:
                kind, call, size = FROM_HOST.unpack_from(received)
                end = FROM_HOST.size + size
                if len(received) < end:
                    break
                answers.append((call, kind == b"X", received[FROM_HOST.size : end].decode()))
                del received[:end]
        except MemoryError:  # Bytes are lost, so the script cannot be left to catch this.
            self.give_up()
        return answers


class Stream:
    """Standard output or error. Lines leave at once, so they survive a kill."""

    def __init__(self, pipes: Pipes, kind: bytes, descriptor: int) -> None:
        self.pipes, self.kind, self.descriptor = pipes, kind, descriptor
        self.native: io.FileIO | None = None
        if os.name != "nt":
            # Catches what C code and os.write send to the descriptor itself.
            near, far = os.pipe()
            os.set_blocking(near, False)
            os.set_blocking(far, False)
            os.dup2(far, descriptor)
            self.native = io.FileIO(near)

    def collect_native(self) -> None:
        if self.native and (data := self.native.read(CHUNK)):
            self.pipes.send(self.kind, data)

    def open(self) -> io.TextIOWrapper:
        """A file for one script, which is free to close or replace it."""
        buffer = io.BufferedWriter(StreamWriter(self))
        return io.TextIOWrapper(buffer, "utf-8", "backslashreplace", "\n", line_buffering=True)


class StreamWriter(io.RawIOBase):
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.name = "<stdout>" if stream.descriptor == 1 else "<stderr>"

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self.stream.descriptor

    def write(self, data: Any) -> int:
        self.stream.collect_native()
        if chunk := bytes(data[:CHUNK]):
            self.stream.pipes.send(self.stream.kind, chunk)
        return len(chunk)


def plain_value(value: Any) -> Any:
    """Lets the numbers and arrays of numpy and pandas be arguments."""
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


def rich_value(value: Any) -> Any:
    """Lets dates, decimals, ids, paths and sets be arguments too."""
    kinds = {kind.__name__ for kind in type(value).__mro__}  # Importing them would slow the start.
    if kinds & {"date", "time"} and "NaTType" not in kinds:
        return value.isoformat()
    if kinds & {"Decimal", "UUID", "PurePath"}:
        return str(value)
    if kinds & {"datetime64", "ndarray"} and value.dtype.kind == "M":
        return value.astype(str).tolist()  # Otherwise they may become counts of nanoseconds.
    if isinstance(value, (set, frozenset)):
        try:
            return sorted(value)
        except TypeError:
            return list(value)
    return plain_value(value)


def with_plain_keys(value: Any) -> Any:
    if isinstance(value, dict):
        plain = (str, int, float, type(None))
        keys = (key if isinstance(key, plain) else rich_value(key) for key in value)
        return dict(zip(keys, map(with_plain_keys, value.values())))
    return list(map(with_plain_keys, value)) if isinstance(value, (list, tuple)) else value


class Calls:
    """Carries tool calls from any event loop, on any thread, and brings their answers back."""

    def __init__(self, pipes: Pipes, local: bool) -> None:
        self.pipes, self.local = pipes, local
        self.ids = itertools.count(NEXT_SCRIPT + 1)
        self.lock = threading.RLock()
        self.reading = threading.Lock()
        self.unsent: list[tuple[asyncio.Future[str], bytes]] = []
        self.waiting: dict[int, asyncio.Future[str]] = {}
        self.listening: weakref.WeakSet[Any] = weakref.WeakSet()
        self.flushing: weakref.WeakSet[Any] = weakref.WeakSet()
        default = rich_value if local else plain_value
        self.to_json = json.JSONEncoder(
            ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=default
        ).encode

    def encode(self, arguments: dict[Any, Any]) -> str:
        try:
            return self.to_json(arguments)
        except TypeError:
            if not self.local:
                raise
        return self.to_json(with_plain_keys(arguments))

    def function(self, name: str) -> Callable[..., Awaitable[str]]:
        async def tool(arguments: Any = None, /, *extra: Any, **keywords: Any) -> str:
            if extra or not (arguments is None or isinstance(arguments, dict)):
                raise TypeError(f"{name}() takes one dict of arguments, or keyword arguments")
            body = f"{name}\n{self.encode({**(arguments or {}), **keywords})}".encode()
            call = next(self.ids)
            frame = CALL.pack(b"C", len(body) + 8, call) + body
            loop = asyncio.get_running_loop()
            if self.is_alone(loop):
                return self.call_directly(call, frame)
            future = self.expect(loop, call)
            with self.lock:
                self.unsent.append((future, frame))
            if loop not in self.flushing:
                self.flushing.add(loop)
                loop.call_soon(self.flush_when_idle, loop, PATIENCE)
            try:
                return await future
            finally:
                self.waiting.pop(call, None)

        tool.__name__ = tool.__qualname__ = name
        return tool

    def is_alone(self, loop: Any) -> bool:
        """Whether nothing else could run during a call, which can then skip the event loop."""
        return (
            not (self.waiting or loop._ready or loop._scheduled)
            and _thread._count() == 1  # The one that Pipes started.
            and len(loop._selector._fd_to_key) == 1 + (loop in self.listening)
        )

    def call_directly(self, call: int, frame: bytes) -> str:
        self.pipes.write(frame + PAUSE)
        awake_until = time.perf_counter() + SPIN
        while not self.pipes.is_readable() and time.perf_counter() < awake_until:
            pass
        while True:
            for answered, failed, text in self.pipes.receive():
                if answered == call:
                    if failed:
                        raise ToolError(text)
                    return text

    def expect(self, loop: asyncio.AbstractEventLoop, call: int) -> asyncio.Future[str]:
        if loop not in self.listening:
            self.listening.add(loop)
            loop.add_reader(self.pipes.incoming, self.deliver, loop)
        future = self.waiting[call] = loop.create_future()
        return future

    def flush_when_idle(self, loop: Any, patience: int) -> None:
        """Waits for every task that can run, so that a gather is one batch."""
        if loop._ready and patience:
            loop.call_soon(self.flush_when_idle, loop, patience - 1)
            return
        self.flushing.discard(loop)
        with self.lock:
            unsent, self.unsent = self.unsent, []
            if frames := [frame for future, frame in unsent if not future.done()]:
                self.pipes.write(b"".join([*frames, PAUSE]))

    def deliver(self, loop: asyncio.AbstractEventLoop) -> None:
        with self.reading:
            # Another thread's loop may have been woken by the same bytes.
            answers = self.pipes.receive() if self.pipes.is_readable() else []
        for call, failed, text in answers:
            future = self.waiting.pop(call, None)
            if future is None:
                continue
            if future.get_loop() is loop:
                settle(future, failed, text)
            else:
                with contextlib.suppress(RuntimeError):  # Its loop has closed.
                    future.get_loop().call_soon_threadsafe(settle, future, failed, text)

    def forget(self) -> None:
        with self.lock:
            self.unsent.clear()
            self.waiting.clear()


def settle(future: asyncio.Future[str], failed: bool, text: str) -> None:
    if future.done():
        return
    if failed:
        future.set_exception(ToolError(text))
    else:
        future.set_result(text)


def allow_nested_run() -> None:
    """Lets a script that awaits at its top level call asyncio.run as well."""
    run = asyncio.run

    def nested_run(main: Coroutine[Any, Any, Any], **options: Any) -> Any:
        outer = asyncio._get_running_loop()
        task = asyncio.current_task() if outer else None
        if outer is None or task is None:
            return run(main, **options)
        asyncio._leave_task(outer, task)
        asyncio._set_running_loop(None)
        try:
            return run(main, **options)
        finally:
            asyncio.set_event_loop(outer)
            asyncio._set_running_loop(outer)
            asyncio._enter_task(outer, task)

    asyncio.run = nested_run


def script_traceback(error: BaseException) -> str:
    """The error with the frames of scripts only."""
    report = traceback.TracebackException.from_exception(error, lookup_lines=False)
    parts: list[Any] = [report]
    while parts:
        part = parts.pop()
        part.stack[:] = [frame for frame in part.stack if frame.filename.startswith("<script")]
        if getattr(part, "filename", None) == STARTUP:
            part.text = None  # A syntax error quotes its line.
        related = [part.__cause__, part.__context__, *(getattr(part, "exceptions", None) or [])]
        parts += [other for other in related if other is not None]
    return "".join(report.format())


class Interpreter:
    """Runs one script after another in the same module."""

    def __init__(self, local: bool) -> None:
        self.pipes = Pipes()
        self.calls = Calls(self.pipes, local)
        self.tools: dict[str, object] = {}
        self.streams = Stream(self.pipes, b"O", 1), Stream(self.pipes, b"E", 2)
        self.loop = asyncio.new_event_loop()
        self.own_module = sys.modules["__main__"]
        self.module = sys.modules["__main__"] = types.ModuleType("__main__")

    def serve(self, startup: str) -> None:
        status = self.run(startup, STARTUP)
        for number in itertools.count(1):
            if self.loop.is_closed():
                self.loop = asyncio.new_event_loop()
            self.calls.forget()
            request = self.calls.expect(self.loop, NEXT_SCRIPT)
            self.pipes.send(b"D", struct.pack("<i", status))
            code, tools = json.loads(self.loop.run_until_complete(request))
            for name in tools:
                self.bind(name)
            status = self.run(code, f"<script {number}>")

    def bind(self, name: str) -> None:
        """Makes a name mean its tool. A variable that had taken it moves, and the model is told."""
        variables = vars(self.module)
        tool = self.tools.setdefault(name, self.calls.function(name))
        if variables.get(name, tool) is not tool:
            moved = name
            while moved in variables:
                moved += "_"
            variables[moved] = variables[name]
            note = f"Note: `{name}` is a tool, so the variable of that name is now `{moved}`.\n"
            self.pipes.send(b"E", note.encode())
        variables[name] = tool

    def run(self, code: str, filename: str) -> int:
        texts = [stream.open() for stream in self.streams]
        vars(sys).update(zip(("stdout", "stderr", "__stdout__", "__stderr__"), texts * 2))
        asyncio.set_event_loop(self.loop)
        status = 0
        try:
            self.execute(code, filename)
        except SystemExit as stop:
            if isinstance(stop.code, int):
                status = stop.code & 0xFF
            elif stop.code is not None:
                status = 1
                print(stop.code, file=self.streams[1].open())
        except BaseException as error:  # noqa: BLE001 - whatever a script raises is its result.
            status = 1
            self.streams[1].open().write(script_traceback(error))
            if isinstance(error, MemoryError):
                self.pipes.give_up()
        self.finish_leftovers()
        for text in (sys.stdout, sys.stderr, *texts):
            with contextlib.suppress(Exception):  # A script may have replaced or detached it.
                text.flush()
        for stream in self.streams:
            stream.collect_native()
        return status

    def execute(self, code: str, filename: str) -> None:
        if filename != STARTUP:  # Tracebacks and warnings would show its lines to the model.
            lines = io.StringIO(code + "\n", newline=None).readlines()
            linecache.cache[filename] = (len(code), None, lines, filename)
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        compiled = compile(code, filename, "exec", flags, dont_inherit=True)
        started = eval(compiled, vars(self.module))
        if compiled.co_flags & inspect.CO_COROUTINE:
            self.loop.run_until_complete(started)

    def finish_leftovers(self) -> None:
        """Cancels tasks as asyncio.run does, and waits for threads as Python does at exit."""
        while not self.loop.is_closed() and (tasks := asyncio.all_tasks(self.loop)):
            for task in tasks:
                task.cancel()
            with contextlib.suppress(BaseException):
                self.loop.run_until_complete(asyncio.wait(tasks))
        while threads := [thread for thread in threading.enumerate() if is_awaited(thread)]:
            threads[0].join()


def is_awaited(thread: threading.Thread) -> bool:
    # A pool's threads never end, and a later script may use the pool again.
    pooled = (
        getattr(getattr(thread, "_target", None), "__module__", "") == "concurrent.futures.thread"
    )
    return not (thread.daemon or pooled or thread is threading.current_thread())


def main() -> None:
    settings = json.loads(sys.stdin.buffer.readline())
    if sys.platform == "linux":
        import resource

        for name, wanted in settings["rlimits"].items():
            limit = getattr(resource, name)
            ceiling = resource.getrlimit(limit)[1]
            value = min(wanted, sys.maxsize if ceiling < 0 else ceiling)
            resource.setrlimit(limit, (value, value))
    if sys.platform == "win32":
        asyncio.set_event_loop_policy(asyncio.WindowsSelectorEventLoopPolicy())
    vars(builtins)["ToolError"] = ToolError
    allow_nested_run()
    # The emulator goes without the local sandbox's comforts, which the hosted one may not have.
    if settings["local"]:
        sys.path.append(os.getcwd())
    interpreter = Interpreter(settings["local"])
    try:
        interpreter.serve(settings["startup"])
    except MemoryError:
        interpreter.pipes.give_up()


main()
