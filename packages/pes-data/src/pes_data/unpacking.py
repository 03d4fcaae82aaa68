"""Opening compressed files, without unpacking more than real data could hold."""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

from pes_data.errors import InputError

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
MAX_EXPANSION = 200  # coordinates pack to a third of their size, and outputs to a twentieth
_ALWAYS_UNPACKED = 30 * 10**6  # bytes


def require_plausible_size(unpacked: int, path: Path) -> None:
    """Refuse a compressed file that has given, or says that it holds, this many bytes."""
    if unpacked > _ALWAYS_UNPACKED and unpacked > MAX_EXPANSION * path.stat().st_size:
        raise InputError(
            f"unpacks to over {MAX_EXPANSION} times its size, as no real data do. If it is right, "
            "store it uncompressed."
        )


def open_text(path: Path) -> TextIO:
    opener = OPENERS.get(path.suffix.lower())
    binary = io.BufferedReader(_Unpacked(opener(path), path)) if opener else path.open("rb")
    return as_text(binary)


def as_text(binary: Any) -> TextIO:
    return io.TextIOWrapper(binary, "utf-8-sig", "replace")


class _Unpacked(io.RawIOBase):
    def __init__(self, stream: Any, path: Path) -> None:
        self._stream = stream
        self._path = path

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._stream.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        require_plausible_size(self._stream.tell(), self._path)
        return self._stream.readinto(buffer)

    def close(self) -> None:
        self._stream.close()
        super().close()
