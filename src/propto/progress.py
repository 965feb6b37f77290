"""One line on standard error that shows long work is going on, where someone is watching, and is then erased."""

import sys
import threading
from contextlib import ContextDecorator, suppress
from time import monotonic

_QUIET, _INTERVAL = 2.0, 0.2  # seconds
_WIDTH = 78  # a line that wraps cannot be overwritten
_UNUSABLE = (AttributeError, OSError, ValueError)  # standard error may be None, closed, or only partly a file


class _State(threading.local):
    started: float | None = None
    depth = 0
    due = 0.0
    text = ""
    shown = 0  # characters


_state = _State()


class task(ContextDecorator):  # noqa: N801
    """Work during which `report` may show. Inside another task it is part of that one."""

    def __enter__(self) -> None:
        _state.depth += 1
        if _state.depth == 1:
            _state.started = monotonic()
            _state.due, _state.text, _state.shown = _state.started + _QUIET, "integrating", 0

    def __exit__(self, *_: object) -> None:
        _state.depth -= 1
        if not _state.depth:
            _state.started = None
            if _state.shown:
                _write(f"\r{' ' * (_state.shown + 2)}\r")  # with room for the ^C that a terminal echoes


def report(text: str | None = None) -> None:
    """Say what is being done, or just that it goes on. Cheap enough for any loop."""
    if _state.started is None:
        return
    _state.text = text or _state.text
    if (now := monotonic()) < _state.due:
        return
    _state.due = now + _INTERVAL
    if _is_watched():
        line = f"propto: {_state.text} ({now - _state.started:.0f} s)"[: _WIDTH - 2].ljust(_state.shown)
        _state.shown = len(line)
        _write(f"\r{line}")


def _is_watched() -> bool:
    with suppress(*_UNUSABLE):
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    return False


def _write(text: str) -> None:
    with suppress(*_UNUSABLE):
        sys.stderr.write(text)
        sys.stderr.flush()
