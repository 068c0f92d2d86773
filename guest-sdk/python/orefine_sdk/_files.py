"""Keeps the plugin's modules and data files inside the component, which has no file system.

A component is the memory of an interpreter that has imported the plugin. Libraries import more modules, and read their
data, on first use. So those files are kept in memory, and the functions that reach files look there first.
"""

import builtins
import errno
import io
import os
import posixpath
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

# The parts of the standard library that need a screen, a process or a compiler.
_UNUSABLE = {"ensurepip", "idlelib", "pydoc_data", "site-packages", "test", "tkinter", "turtledemo", "venv"}

_contents: dict[str, bytes] = {}
_folders: dict[str, set[str]] = {}


def keep_library(root: str) -> None:
    """Keeps all that a folder on `sys.path` holds."""
    _keep(root, lambda _: True, _UNUSABLE)


def keep_project(root: str) -> None:
    """Keeps the modules, and the data of packages. Any other file of a project may be a config that holds secrets."""

    def is_wanted(path: str) -> bool:
        top, _, rest = posixpath.relpath(path, root).partition("/")
        return path.endswith(".py") or (bool(rest) and os.path.isfile(f"{root}/{top}/__init__.py"))

    _keep(root, is_wanted, {"node_modules", "tests", "venv"})


def _keep(root: str, is_wanted: Callable[[str], bool], left_out: set[str]) -> None:
    root = posixpath.normpath(root)
    for folder, inner, files in os.walk(root):
        skipped = {"__pycache__", *(left_out if folder == root else ())}
        inner[:] = [name for name in inner if not name.startswith(".") and name not in skipped]
        paths = [path for name in files if not name.startswith(".") and is_wanted(path := f"{folder}/{name}")]
        _folders[folder] = {*inner, *map(posixpath.basename, paths)}
        for path in paths:
            with open(path, "rb") as file:
                _contents[path] = zlib.compress(file.read(), 1)


def _kept(path: object) -> str | None:
    """The path in its plain form, if it is of a kept file or folder."""
    plain = posixpath.normpath(os.fsdecode(path)) if isinstance(path, (str, bytes, os.PathLike)) else None
    return plain if plain in _contents or plain in _folders else None


def _open(
    path: str,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
) -> io.IOBase:
    if path in _folders:
        raise IsADirectoryError(errno.EISDIR, "Is a directory", path)
    if not set(mode) <= set("rbt"):
        raise PermissionError(errno.EROFS, "A plugin's files cannot be written", path)
    content = _File(zlib.decompress(_contents[path]))
    content.name = path
    encoding = "utf-8" if encoding in (None, "locale") else encoding
    return content if "b" in mode else io.TextIOWrapper(content, encoding, errors, newline)


class _File(io.BytesIO):
    """Unlike its base class, it can be given a name."""


def _stat(path: str, **_options: object) -> os.stat_result:
    mode = stat.S_IFDIR | 0o555 if path in _folders else stat.S_IFREG | 0o444
    size = len(zlib.decompress(_contents[path])) if path in _contents else 0
    times = dict.fromkeys(("st_atime", "st_mtime", "st_ctime"), 0.0)
    return os.stat_result((mode, hash(path) & 0x7FFFFFFF, 0, 1, 0, 0, size, 0, 0, 0), times)


def _list(path: str) -> list[str]:
    if path not in _folders:
        raise NotADirectoryError(errno.ENOTDIR, "Not a directory", path)
    return sorted(_folders[path])


class _Entry:
    """As `os.DirEntry`."""

    def __init__(self, folder: str, name: str) -> None:
        self.name, self.path = name, f"{folder}/{name}"

    def __fspath__(self) -> str:
        return self.path

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self.path in _folders

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self.path in _contents

    def is_symlink(self) -> bool:
        return False

    is_junction = is_symlink

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return _stat(self.path)


class _Scan(AbstractContextManager["_Scan"], Iterator[_Entry]):
    """As what `os.scandir` returns."""

    def __init__(self, folder: str) -> None:
        self._entries = (_Entry(folder, name) for name in _list(folder))

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries.close()


class _Redirected:
    """It is no function, since a function that a class keeps as an attribute would become a method."""

    def __init__(self, original: Callable[..., Any], stand_in: Callable[..., Any]) -> None:
        self._original, self._stand_in = original, stand_in

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if arguments and (path := _kept(arguments[0])):
            return self._stand_in(path, *arguments[1:], **options)
        return self._original(*arguments, **options)


def redirect() -> None:
    """Call it before the plugin is imported, since a module may keep its own reference to `open`."""
    sys.dont_write_bytecode = True
    # The import system calls the modules that lie beneath `os` and `io`.
    posix, raw_io = sys.modules["posix"], sys.modules["_io"]
    stand_ins: list[tuple[list[object], str, Callable[..., Any]]] = [
        ([builtins, io], "open", _open),
        ([io, raw_io], "open_code", lambda path: _open(path, "rb")),
        ([os, posix], "stat", _stat),
        ([os, posix], "lstat", _stat),
        ([os, posix], "listdir", _list),
        ([os, posix], "scandir", _Scan),
    ]
    for modules, name, stand_in in stand_ins:
        redirected = _Redirected(getattr(modules[0], name), stand_in)
        for module in modules:
            setattr(module, name, redirected)
