"""Loading a saved posterior, and updating its file."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from propto.api.model import as_model
from propto.api.posterior import Posterior
from propto.api.updating import reopened, restored, updated
from propto.errors import DataError, ProptoError
from propto.saved import storage
from propto.saved.container import DamagedError
from propto.saved.reader import state_in
from propto.saved.recovery import UnrecoverableError


def load(path: str | Path) -> Posterior:
    """The posterior that `Posterior.save` or `propto fit --save` wrote, ready to be asked or updated."""
    return from_bytes(storage.read(path), str(path))


def from_bytes(content: bytes, title: str = "the copy") -> Posterior:
    with _naming(title):
        state = state_in(content)
        model = as_model(state.text)
        return Posterior(model, *restored(model, state))


@contextmanager
def updating(path: str | Path, data: Any, on_wait: Callable[[], None], /, **options: Any) -> Iterator[Posterior]:
    """A file's posterior, updated. It replaces the file if the block succeeds, and other updates wait till then."""
    with storage.locked(path, on_wait):
        content = storage.read(path)
        with _naming(str(path)):
            state = state_in(content)
            model = as_model(state.text)
            _, state = reopened(model, state)
        post = Posterior(model, *updated(model, state, data, **options))
        yield post
        post.save(path)


@contextmanager
def _naming(title: str) -> Iterator[None]:
    try:
        yield
    except DamagedError as fault:
        raise DataError(f"Cannot open {title}. It is damaged: {fault}.") from None
    except UnrecoverableError as lacking:
        raise DataError(
            f"Cannot open {title}. It does not determine {lacking}, which this release needs. Fit the data again, or "
            f"use the release that saved it."
        ) from None
    except ProptoError as refusal:
        raise refusal.after(f"Cannot open {title}.") from None
