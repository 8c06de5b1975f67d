"""Finds and imports plugins: built in, installed through entry points, or in the user's files."""

import functools
import pkgutil
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

import psutil

from bench.api.method import METHODS
from bench.core.errors import InputError
from bench.core.files import read_text
from bench.core.hashing import digest
from bench.core.imports import OPEN_FOLDERS, Source, sources_of, text_at_start
from bench.core.notices import warn
from bench.core.registry import Registry
from bench.core.sources import LOADED_SOURCES, begin_visit
from bench.core.torch_settings import settings_kept
from bench.core.workspace import Workspace

ENTRY_POINT_GROUP = "fedunlearn_bench.plugins"


def read_plugins(paths: Iterable[Path]) -> tuple[tuple[str, str], ...]:
    return tuple((str(path.resolve()), read_text(path, limit=2**22)) for path in paths)


def enter(workspace: Workspace) -> None:
    """Give this process the workspace's plugins and their digests."""
    load_plugins(workspace.plugins)
    begin_visit(workspace.visit, workspace.text_digests)


def load_plugins(files: Iterable[tuple[str, str]] = ()) -> None:
    _load_installed()
    for filename, text in files:
        _load_file(Path(filename), text)
    for name, method in METHODS.built_in().items():
        if method.reference and METHODS[name] is not method:
            raise InputError(f"A plugin registers {name!r}, a control that every method is measured by. Rename it.")


@functools.cache
def _load_installed() -> None:
    import_module("bench.tasks.classification")
    import_module("bench.tasks.next_token")
    kinds = ("aggregators", "algorithms", "attacks", "metrics", "models", "partitions")
    for package in (*(f"bench.builtin.{kind}" for kind in kinds), "bench.methods", "bench.datasets"):
        for found in pkgutil.iter_modules(import_module(package).__path__):
            with _importing(f"{package.removeprefix('bench.')}/{found.name}.py"):
                module = import_module(f"{package}.{found.name}")
            if module.__name__.startswith(OPEN_FOLDERS):  # an edit from now on does not reach the code that runs
                text_at_start(Path(str(module.__file__)))
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        with _importing(f"{entry_point.value} (entry point {entry_point.name!r})"):
            entry_point.load()
        if (file := Path(sys.modules[entry_point.module].__file__ or "")).suffix == ".py":
            LOADED_SOURCES[entry_point.module] = sources_of(entry_point.module, file)


def _load_file(path: Path, text: str) -> None:
    """A notebook or a cluster's worker outlives an edit of the file, or of a module that it imports."""
    name = f"bench_plugin_{digest(str(path))}"
    if str(path.parent) not in sys.path:  # as when a script is run, the modules beside it can be imported
        sys.path.append(str(path.parent))
    invalidate_caches()
    sources = sources_of(name, path, text)
    if name in sys.modules and LOADED_SOURCES.get(name) == sources:
        return
    if any(re.search(r"^(import|from) .*torch", source.text, re.MULTILINE) for source in sources.values()):
        import_module("torch")  # so that its settings are seen before the plugin can change them
    Registry.forget(str(path))
    _unload_edited({helper: sources[helper] for helper in sources.keys() - {name, "__main__"}}, path.parent)
    sys.modules[name] = module = ModuleType(name)
    module.__file__, LOADED_SOURCES[name] = str(path), sources
    try:
        with _importing(str(path)):
            exec(compile(text, str(path), "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    LOADED_SOURCES[name] = sources_of(name, path, text)  # the plugin may have added to sys.path


def _unload_edited(helpers: dict[str, Source], folder: Path) -> None:
    """With them go the others in the plugin's folder, which may hold names from the edited ones."""
    known = {source for loaded in LOADED_SOURCES.values() for source in loaded.values()}
    imported, started = helpers.keys() & sys.modules.keys(), psutil.Process().create_time()

    def is_edited(source: Source) -> bool:
        versions = {other for other in known if other.path == source.path}
        return bool(versions - {source}) if versions else source.path.stat().st_mtime > started

    if edited := {name for name in imported if is_edited(helpers[name])}:
        for name in edited | {name for name in imported if helpers[name].path.is_relative_to(folder)}:
            Registry.forget(str(helpers[name].path))
            del sys.modules[name]
            package, _, last = name.rpartition(".")
            if package in sys.modules:
                vars(sys.modules[package]).pop(last, None)


@contextmanager
def _importing(origin: str) -> Iterator[None]:
    try:
        with settings_kept() as changed:
            yield
    except (InputError, KeyboardInterrupt):
        raise
    except BaseException as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith(origin)]
        place, text = f" at line {lines[-1]}" if lines else "", " ".join(str(error).splitlines())
        raise InputError(f"The plugin {origin} failed to import{place}: {type(error).__name__}: {text}") from error
    if changed:
        settings = " and ".join(changed)
        warn(f"The plugin {origin} set torch's {settings} on import. That was undone: set it where it is needed.")


def checkout_folders(name: str) -> list[str]:
    """The top-level plugin folder, if this package runs from a checkout. In site-packages it would be a stranger's."""
    root = Path(__file__).parents[2]
    return [] if any((root / "bench" / name).glob("[a-z]*.py")) else [str(root / name)]
