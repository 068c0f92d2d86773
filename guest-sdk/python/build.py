"""Builds the Python plugin in the current folder into the file named. `orefine plugin build` runs this."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib
import venv
from collections.abc import Callable
from pathlib import Path

COMPILER = "componentize-py==0.25.1"
# The interpreter that this compiler puts into components.
GUEST_PYTHON = "3.14"

SDK = Path(__file__).parent
WORK = Path(".orefine")
PROGRAMS = WORK / "venv" / ("Scripts" if os.name == "nt" else "bin")
WORLDS = {("rows",): "row-plugin", ("lobs",): "lob-plugin", ("lobs", "rows"): "row-and-lob-plugin"}
ENTRY = "from orefine_sdk._runtime import Lifecycle, Lobs, Rows, load\n\nload({about!r})\n"


def run(*command: str | Path, remedy: str = "") -> None:
    if subprocess.run(command, check=False).returncode != 0:
        sys.exit(remedy or 1)


def pip_install(*arguments: str | Path, remedy: str = "") -> None:
    run(
        PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *arguments, remedy=remedy
    )


def make_once(folder: Path, recipe: str, make: Callable[[], None]) -> None:
    """Fills `folder` anew, unless it was already filled from the same recipe."""
    stamp = folder / "recipe.txt"
    if not stamp.is_file() or stamp.read_text(encoding="utf-8") != recipe:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        make()
        stamp.write_text(recipe, encoding="utf-8")


def install_compiler() -> None:
    print(f"Installing {COMPILER}", flush=True)
    venv.create(WORK / "venv", with_pip=True)
    pip_install(COMPILER)


def install_dependencies(requirements: list[str]) -> None:
    if requirements:
        print(f"Installing {', '.join(requirements)}", flush=True)
        pure_python = [
            "--only-binary=:all:",
            "--platform=any",
            "--implementation=py",
            f"--python-version={GUEST_PYTHON}",
        ]
        remedy = "A plugin can depend only on packages that have a pure-Python wheel (py3-none-any)."
        pip_install("--no-compile", "--target", WORK / "packages", *pure_python, "--", *requirements, remedy=remedy)


def find_world(source: Path) -> str:
    """The compiler needs the exports before it runs any code, so they are read from the call of `export`."""
    for node in ast.walk(ast.parse(source.read_bytes(), source.name)):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("export", "orefine_sdk.export"):
            parts = tuple(sorted(str(word.arg) for word in node.keywords if word.arg in ("rows", "lobs")))
            if parts in WORLDS:
                return WORLDS[parts]
    sys.exit(f"{source} must call `export(Config, rows=...)`, with `rows`, `lobs` or both.")


def build(output: str) -> None:
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8")).get("project", {})
    world = find_world(Path("plugin.py"))
    requirements = project.get("dependencies", [])
    # A virtual environment cannot be moved, so its place is part of its recipe.
    make_once(WORK / "venv", f"{COMPILER} {sys.version} {WORK.resolve()}", install_compiler)
    make_once(WORK / "packages", repr([COMPILER, *requirements]), lambda: install_dependencies(requirements))
    # The compiler gives folders other paths, so the SDK finds the dependencies by this module.
    (WORK / "packages/orefine_packages.py").touch()

    compiler: list[str | Path] = [PROGRAMS / "componentize-py", "--quiet", "--wit-path", SDK / "wit", "--world", world]
    # These are for editors, mypy and unit tests; the compiler makes its own.
    shutil.rmtree(WORK / "bindings", ignore_errors=True)
    run(*compiler, "bindings", WORK / "bindings")
    # Their annotations name classes that methods shadow, which only Python 3.14 puts up with unasked.
    for module in (WORK / "bindings/wit_world/imports").glob("*.py"):
        module.write_bytes(b"from __future__ import annotations\n" + module.read_bytes())

    about = {key: str(project.get(key, "")) for key in ("name", "version", "description")}
    (WORK / "entry").mkdir(exist_ok=True)
    (WORK / "entry/orefine_entry.py").write_text(ENTRY.format(about=about), encoding="utf-8")
    paths = [f"--python-path={path}" for path in (".", SDK, WORK / "packages", WORK / "entry")]
    # The compiler adds the packages of the active environment, which must not be the author's own.
    os.environ["VIRTUAL_ENV"] = str((WORK / "venv").resolve())
    run(*compiler, "componentize", "orefine_entry", *paths, "--output", output)


if __name__ == "__main__":
    try:
        build(sys.argv[1])
    except SyntaxError as error:
        sys.exit(f"{error.filename}:{error.lineno}: {error.msg}")
    except tomllib.TOMLDecodeError as error:
        sys.exit(f"pyproject.toml: {error}")
    except OSError as error:
        sys.exit(str(error))
