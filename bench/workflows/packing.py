"""Makes a folder of records stand by itself as a submission: with its plugins' code, and a few lines about it."""

from collections.abc import Sequence
from pathlib import Path

from bench.core.errors import InputError, validated
from bench.core.imports import OPEN_FOLDERS, sources_of
from bench.runs.planning.suites import Suite, published_folder
from bench.spec.stored import FORMAT_VERSION
from bench.spec.submissions import MANIFEST, PLUGINS, Manifest
from bench.workflows.work import Work


def submission_files(work: Work, suite: Suite, about: str | None) -> dict[Path, str]:
    """Nothing, unless there is an `about` or the folder has one from before."""
    if about is None and not (work.out / MANIFEST).is_file():
        return {}
    if published_folder(work.options.sweep) in (None, work.out):
        raise InputError(
            "--about makes a submission to the published board, so it needs a built-in suite and a new folder."
        )
    plugins = [f"{PLUGINS}/{Path(path).name}" for path, _ in work.workspace.plugins]
    values = {"suite": suite.name, "version": suite.rules.version, "only": list(work.options.only), "plugins": plugins}
    about = Manifest.read(work.out / MANIFEST).about if about is None else about.strip()
    manifest = validated(Manifest, {"format_version": FORMAT_VERSION, "about": about, **values})
    files = {work.out / PLUGINS / name: text for name, text in _code(work.workspace.plugins).items()}
    return files | {work.out / MANIFEST: manifest.model_dump_json(indent=2, exclude_none=True) + "\n"}


def _code(plugins: Sequence[tuple[str, str]]) -> dict[Path, str]:
    """Each plugin and the user's modules that it imports, by their paths from the plugin's folder."""
    found: dict[Path, str] = {}
    for path, text in plugins:
        home = Path(path).parent
        for module, source in sources_of("submitted", Path(path), text).items():
            if module.startswith(OPEN_FOLDERS):
                continue
            if not source.path.is_relative_to(home):
                raise InputError(f"{path} imports {source.path}. Move that beside it, so that it can be submitted too.")
            if found.setdefault(name := source.path.relative_to(home), source.text) != source.text:
                raise InputError(f"Two plugins or their modules are both called {name}. Rename one.")
    return found
