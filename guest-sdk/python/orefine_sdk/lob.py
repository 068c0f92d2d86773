"""Large values. They stay in the host, and are read and written as files are."""

import io
import os
from typing import TYPE_CHECKING

from wit_world.imports import content

from ._handles import held

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

_CHUNK = 256 * 1024


class Lob:
    """Good only until the call that got or made it returns. Text is UTF-8."""

    def __init__(self, handle: content.Lob) -> None:
        self._handle = held(handle)

    @staticmethod
    def of(value: "Lob | bytes | str") -> "Lob":
        if isinstance(value, Lob):
            return value
        writer = LobWriter()
        writer.write(value.encode() if isinstance(value, str) else value)
        return writer.finish()

    @property
    def size(self) -> int:
        """In bytes."""
        return self._handle.size()

    def sha256(self) -> bytes:
        """Computed by the host, at native speed."""
        return self._handle.sha256()

    def open(self) -> io.BufferedReader:
        """A seekable binary file."""
        return io.BufferedReader(_Reader(self._handle), _CHUNK)

    def open_text(self) -> io.TextIOWrapper:
        """A text file, with its line ends as they are."""
        return io.TextIOWrapper(self.open(), encoding="utf-8", newline="")

    def read_bytes(self) -> bytes:
        """The whole content, which must fit the plugin's memory."""
        return self.open().read()

    def read_text(self) -> str:
        return self.read_bytes().decode()


class _Reader(io.RawIOBase):
    def __init__(self, handle: content.Lob) -> None:
        self._handle = handle
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer).cast("B")
        chunk = self._handle.read(self._position, min(len(view), _CHUNK))
        view[: len(chunk)] = chunk
        self._position += len(chunk)
        return len(chunk)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._handle.size()}[whence]
        if position < 0:
            raise ValueError("a LOB has no position before its start")
        self._position = position
        return position


class LobWriter(io.BufferedIOBase):
    """A binary file that becomes a LOB, which need never be whole in memory."""

    def __init__(self) -> None:
        self._handle = held(content.LobWriter())

    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer") -> int:
        view = memoryview(data).cast("B")
        for start in range(0, len(view), _CHUNK):
            self._handle.write(bytes(view[start : start + _CHUNK]))
        return len(view)

    def finish(self) -> Lob:
        """Call it once. Closing the writer first, as wrappers do, is fine."""
        self.close()
        return Lob(self._handle.finish())
