"""The bytes of a saved file: a version, a JSON document, the arrays that it refers to, and a checksum."""

import hashlib
import json
import math
import re
import struct
import sys
from typing import Any, TypeVar

import numpy as np

from propto.arrays import Array
from propto.errors import DataError

VERSION = 1
SIGNATURE = b"\x89propto\n"
_START = struct.Struct("<8sQQ")  # the signature, the version and the document's length
_CHECKSUM = hashlib.sha256().digest_size
_TYPES = re.compile(r"<[fiu]8|\|b1|<M8\[(D|us)\]|<U[1-9][0-9]{0,7}")
_T = TypeVar("_T")


class DamagedError(DataError):
    """Its text says what is wrong with the file's content."""


def check(holds: Any, fault: str) -> None:
    if not holds:
        raise DamagedError(fault)


def typed(value: Any, kind: type[_T], what: str) -> _T:
    check(type(value) is kind, f"{what} is missing or of the wrong type")
    found: _T = value
    return found


def field(record: Any, name: str, kind: type[_T]) -> _T:
    return typed(record.get(name) if type(record) is dict else None, kind, f"the entry {name!r}")


class Packer:
    """Collects arrays, and gives the document a reference to each."""

    def __init__(self) -> None:
        self._chunks: list[Any] = []
        self._size = 0

    def __call__(self, values: Array, dtype: Any = float) -> dict[str, Any]:
        values = np.ascontiguousarray(values, np.dtype(dtype).newbyteorder("<"))
        reference = {"type": values.dtype.str, "shape": values.shape, "offset": self._size}
        padding = bytes(-values.nbytes % 8)
        self._chunks += [values.reshape(-1).view(np.uint8), padding]
        self._size += values.nbytes + len(padding)
        return reference

    def chunks(self, document: dict[str, Any]) -> list[Any]:
        """The file, in pieces that need not be copied."""
        text = json.dumps(document, allow_nan=False).encode() + b"\n"
        text += b" " * (-len(text) % 8)
        chunks = [_START.pack(SIGNATURE, VERSION, len(text)), text, *self._chunks]
        checksum = hashlib.sha256()
        for chunk in chunks:
            checksum.update(chunk)
        return [*chunks, checksum.digest()]


class Unpacker:
    def __init__(self, content: bytes) -> None:
        if not content.startswith(SIGNATURE):
            raise DataError("It is not a saved posterior, or its start is damaged.")
        check(len(content) >= _START.size + _CHECKSUM, "it is cut short")
        body = memoryview(content)[:-_CHECKSUM]
        check(hashlib.sha256(body).digest() == content[-_CHECKSUM:], "its checksum does not match its content")
        _, version, self.document_size = _START.unpack_from(body)
        if version > VERSION:
            raise DataError(
                f"A newer propto saved it, in format {version}. This one reads up to format {VERSION}, so upgrade it."
            )
        check(version, "there is no format 0")
        end = _START.size + self.document_size
        try:
            self.document = json.loads(bytes(body[_START.size : end]).decode())
        except (ValueError, RecursionError):
            raise DamagedError("its description is not JSON") from None
        self._arrays = body[end:]
        self._unread = len(self._arrays)  # references that overlap would let a small file pass for a large one

    def array(self, reference: Any, kinds: str, *shape: int | None) -> Array:
        """A view of the file's bytes. None in `shape` allows any length."""
        name, sizes = field(reference, "type", str), field(reference, "shape", list)
        offset = field(reference, "offset", int)
        check(_TYPES.fullmatch(name) and name[1] in kinds, "an array has the wrong type")
        fits = all(
            type(n) is int and 0 <= n < 2**48 and want in (n, None) for n, want in zip(sizes, shape, strict=False)
        )
        check(fits and len(sizes) == len(shape), "an array has the wrong shape")
        dtype = np.dtype(name)
        size = math.prod(sizes) * dtype.itemsize
        self._unread -= size
        check(0 <= offset <= len(self._arrays) - size and not offset % 8 and self._unread >= 0, "an array is misplaced")
        raw = self._arrays[offset : offset + size]
        if dtype.kind in "Ub":
            unit, largest = ("<u4", sys.maxunicode) if dtype.kind == "U" else ("u1", 1)
            check(np.frombuffer(raw, unit).max(initial=0) <= largest, "a label is not valid")
        return np.frombuffer(raw, dtype).reshape(sizes).astype(dtype.newbyteorder("="), copy=False)
