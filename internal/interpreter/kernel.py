"""The Python kernel: an IPython shell whose results go out as events."""

from __future__ import annotations

import base64
import contextlib
import importlib
import json
import math
import os
import signal
import site
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import IO, Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.formatters import DisplayFormatter
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

PIECE_SIZE = 3500
# Past these, a value is shown without its data.
MOST_ITEMS, LARGEST_DATA = 1_000_000, 16 << 20
FORMS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    "paddock/data": "data",
    "paddock/chart": "chart",
}

Bundle = dict[str, Any]


def plain(value: Any) -> Any:
    """Gives what JSON can hold of a value."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if type(value).__name__ in ("NaTType", "NAType"):
        return None
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return plain(value.tolist()) if hasattr(value, "tolist") else str(value)


class Events:
    """Writes to copies of the output streams, which the code cannot redirect."""

    def __init__(self, mark: str) -> None:
        self.mark, self.streams, self.pid = mark, [os.dup(1), os.dup(2)], os.getpid()
        self.failed = False

    def send(self, event: Bundle, stream: int = 0) -> None:
        for printed in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                printed.flush()
        whole = json.dumps(event)
        # An interrupt in the middle would leave half an event.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            for at in range(0, len(whole), PIECE_SIZE):
                sign = "+" if at + PIECE_SIZE < len(whole) else "."
                os.write(self.streams[stream], f"{self.mark}{sign}{whole[at : at + PIECE_SIZE]}\n".encode())
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    def result(self, bundle: Bundle, is_main: bool) -> None:
        event: Bundle = {"type": "result", "is_main_result": is_main}
        for form, value in bundle.items():
            if form in FORMS:
                event[FORMS[form]] = plain(value)
            else:
                event.setdefault("extra", {})[form] = plain(value)
        for form in ("json", "data", "chart"):
            if len(json.dumps(event.get(form))) > LARGEST_DATA:
                del event[form]
        self.send(event)

    def error(self, error: BaseException, trace: str) -> None:
        self.failed = True
        self.send({"type": "error", "name": type(error).__name__, "value": str(error), "traceback": trace})

    def end(self) -> None:
        self.failed = False
        # The code has forked, and this is the child.
        if os.getpid() != self.pid:
            os._exit(0)
        for stream in (0, 1):
            self.send({"type": "end"}, stream)


def is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def further_forms(value: Any, describe_chart: Callable[[Any], Bundle]) -> Bundle:
    if type(value) is str:
        return {"text/plain": value}
    if type(value) in (list, dict) and len(value) <= MOST_ITEMS:
        return {"application/json": plain(value)}
    if is_a(value, "pandas", "DataFrame") and value.size <= MOST_ITEMS:
        return {"paddock/data": value.to_dict(orient="list")}
    if is_a(value, "matplotlib.figure", "Figure"):
        return {"paddock/chart": describe_chart(value)}
    return {}


def make_shell(events: Events, describe_chart: Callable[[Any], Bundle]) -> InteractiveShell:
    class Formatter(DisplayFormatter):
        def format(self, obj: Any, include: Any = None, exclude: Any = None) -> tuple[Bundle, Bundle]:
            bundle, metadata = super().format(obj, include, exclude)
            # An empty one would stand before the picture that the client looks for.
            if is_a(obj, "matplotlib.figure", "Figure") and not obj.get_axes() and list(bundle) == ["text/plain"]:
                return {}, {}
            # These are extras, and a value that has none is still shown.
            with contextlib.suppress(Exception):
                bundle.update(further_forms(obj, describe_chart) if bundle else {})
            return bundle, metadata

    class Hook(DisplayHook):
        def write_output_prompt(self) -> None:
            """There is none."""

        def write_format_data(self, format_dict: Bundle, md_dict: Any = None) -> None:
            events.result(format_dict, is_main=True)

    class Publisher(DisplayPublisher):
        def publish(self, data: Bundle, *_: Any, **__: Any) -> None:
            events.result(data, is_main=False)

        def clear_output(self, wait: bool = False) -> None:
            """What has been sent stays."""

    class Shell(InteractiveShell):
        system = InteractiveShell.system_raw

        def init_display_formatter(self) -> None:
            self.display_formatter = Formatter(parent=self)
            self.configurables.append(self.display_formatter)

        def enable_gui(self, gui: Any = None) -> None:
            """There is no screen."""

        def ask_exit(self) -> None:
            raise SystemExit

        def _showtraceback(self, etype: Any, evalue: Any, stb: list[str]) -> None:
            events.error(evalue if isinstance(evalue, BaseException) else etype(), "\n".join(stb))

    config = Config()
    config.HistoryManager.enabled = False
    # Its folder would otherwise be in the home, among the files that the sandbox has changed.
    folder = f"/dev/shm/ipython-{os.getpid()}" if os.access("/dev/shm", os.W_OK) else None
    shell = Shell.instance(config=config, ipython_dir=folder, displayhook_class=Hook, display_pub_class=Publisher, separate_in="")
    with contextlib.suppress(Exception):
        shell.run_line_magic("colors", "nocolor")
    return shell


@contextlib.contextmanager
def variables(env: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in env}
    os.environ.update(env)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def see_new_packages() -> None:
    importlib.invalidate_caches()
    own = site.getusersitepackages()
    if site.ENABLE_USER_SITE and own not in sys.path and os.path.isdir(own):
        sys.path.insert(1, own)


def serve(requests: IO[bytes], mark: str, charts_source: str) -> None:
    os.set_inheritable(requests.fileno(), False)
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    charts: Bundle = {"__name__": "paddock_charts"}
    exec(charts_source, charts)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    events = Events(mark)
    shell = make_shell(events, charts["describe"])
    # The first cell loads more of IPython, which a warm kernel has time for.
    shell.run_cell("pass", silent=True)
    shell.display_formatter.format(0)
    events.end()
    for line in requests:
        request = json.loads(line)
        os.environ.update(request["lasting"])
        see_new_packages()
        with variables(request["env"] or {}), contextlib.suppress(KeyboardInterrupt):
            try:
                signal.signal(signal.SIGINT, signal.default_int_handler)
                outcome = shell.run_cell(request["code"], store_history=True)
                # IPython only prints some, such as a group of exceptions or an unknown magic.
                if (error := outcome.error_before_exec or outcome.error_in_exec) and not events.failed:
                    events.error(error, "".join(traceback.format_exception(type(error), error, error.__traceback__)))
            finally:
                signal.signal(signal.SIGINT, signal.SIG_IGN)
        events.end()
