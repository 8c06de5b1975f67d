"""What the commands share: the selection flags, and errors turned into exit statuses.

Heavy imports wait until the flags are parsed, so that --help answers at once.
"""

import argparse
import gc
import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import cache, partial
from pathlib import Path
from typing import Any, NoReturn

from bench.core.notices import say as say
from bench.core.notices import warn, warnings_to

RULES = ("oracle", "retain95", "score")


def exit_with(main: Callable[[], int]) -> NoReturn:
    """0 done, 1 a run failed, 2 bad input, 130 interrupted."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal has a β
    try:
        from bench.core.errors import InputError, WorkerLost, is_disk_trouble, is_let_through

        try:
            with warnings_to(cache(lambda warning: say(f"warning: {warning}"))):  # each once
                status = main()
        except (InputError, WorkerLost, OSError) as error:
            if is_let_through(error):
                raise
            full = is_disk_trouble(error)
            cure = "Finished work is kept: free some space and run the command again." if full else "Check that path."
            say(f"error: {error}. {cure}" if isinstance(error, OSError) else f"error: {error}")
            status = 1 if full or isinstance(error, WorkerLost) else 2
    except KeyboardInterrupt:
        say("Interrupted. Finished work is kept: run the same command to go on.")
        status = 130
    gc.freeze()  # or Python spends a second collecting garbage on its way out
    sys.exit(status)


class _Single(argparse.Action):
    """A flag that takes one value. A later one wins, as scripts expect, but not in silence."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        if (earlier := vars(namespace).setdefault("given", {}).setdefault(self.dest, value)) != value:
            _warn_of_replacing(str(flag), earlier, value)
        setattr(namespace, self.dest, value)


def _warn_of_replacing(name: str, earlier: object, later: object) -> None:
    warn(f"{name} is given twice, so {later} is used and {earlier} is not.")


def new_parser(command: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m bench.{command}", description=description, allow_abbrev=False)
    parser.register("action", None, _Single)
    return parser


def positive(kind: type, most: float = sys.float_info.max) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        if not 0 < (value := kind(text)) < float("inf"):
            raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
        if value > most:
            raise argparse.ArgumentTypeError(f"must be at most {most:,}, not {text}")
        return value

    parse.__name__ = kind.__name__
    return parse


def add_plugin_flag(parser: argparse.ArgumentParser) -> None:
    add_list = partial(parser.add_argument, action="extend", nargs="+", default=[])
    add_list("--plugin", dest="plugins", type=Path, metavar="FILE.py", help="load a plugin file")


def selection_parser(
    command: str, description: str | None, seeds: str, seeds_name: str = "seeds"
) -> argparse.ArgumentParser:
    parser = new_parser(command, description)
    add, add_list = parser.add_argument, partial(parser.add_argument, action="extend", nargs="+")
    add("sweep", nargs="?", default="quick", metavar="PRESET|FILE", help="a preset, a YAML file or a record (quick)")
    add_list("--datasets", metavar="NAME|PATH", help="names, image folders or CSV manifests")
    add_list("--models", metavar="NAME", help="mlp, cnn, a plugin or a timm model")
    add_list("--regimes", metavar="NAME", help="linearized, probe, full or ntk")
    add_list("--methods", metavar="NAME", help="names, or all; retrain and the controls always run")
    add_list("--betas", metavar="BETA", help="iid, natural, shards, or a Dirichlet concentration")
    add_list("--budgets", type=positive(float), metavar="SHARE", help="shares of retraining's cost, such as 0.1 0.5")
    add_list("--seeds", dest=seeds_name, type=int, metavar="N", help=seeds)
    add_list("--set", default=[], metavar="KEY=VALUE", help="such as training.rounds=50")
    add("--selection", choices=RULES, help="the rule that chooses tuned parameters (score; with --tuned, the folder's)")
    add_workspace_flags(parser)
    add_running_flags(parser)
    return parser


def suite_parser(command: str, description: str | None, needs_suite: bool = True) -> argparse.ArgumentParser:
    """Without the flags that would change a suite's settings."""
    parser = new_parser(command, description)
    suite = "a built-in suite, or a YAML file with a `suite` block"
    parser.add_argument("sweep", nargs=None if needs_suite else "?", metavar="SUITE", help=suite)
    add_workspace_flags(parser)
    return parser


def add_workspace_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    only = "keep the scenarios that match, such as budget=0.1"
    add("--only", action="extend", nargs="+", default=[], metavar="KEY=VALUE", help=only)
    add("--data-dir", type=Path, metavar="DIR", help="where datasets are found or downloaded (data)")
    add_plugin_flag(parser)
    add("--device", default="cpu", metavar="D", help="cpu, cuda or cuda:N (cpu)")
    add("--workers", type=positive(int), metavar="N", help="processes on this machine (enough for every core)")
    add("--time-limit", type=positive(float), metavar="SECONDS", help="fail a method that takes longer (no limit)")
    add("--debug", action="store_true", help="run in this process, and let a plugin's exception through")


def add_running_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", help="where results go (results/<preset>)")
    add(
        "--threads",
        type=positive(int, 1024),
        metavar="N",
        help="of each worker (the cores, shared among the scenarios)",
    )
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler whose workers share this file system")
    add("--cache-dir", type=Path, metavar="DIR", help="where weights and features are cached (the user's cache)")
    add("--cache-limit", type=positive(float), default=10.0, metavar="GB", help="the cache's size limit (10)")
    add("--wandb", choices=("off", "offline", "online"), default="off", help="log to Weights & Biases (off)")
    add("--dry-run", action="store_true", help="list the work left, and estimate what it takes")


def add_saving_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--save-models", action="store_true", help="write each result's weights to models/ in --out")


def status_of(workflow: Callable[..., bool], args: argparse.Namespace, isolated: bool, **arguments: Any) -> int:
    """Call a workflow with the options that the shared flags give, and with its own arguments."""
    from bench.plugins.blame import blaming_plugins
    from bench.workflows.work import Options

    flags = vars(args)
    given = {option.name: flags[option.name] for option in fields(Options) if option.name in flags}
    with blaming_plugins(args.debug):
        return 0 if workflow(Options(**given, changes=_changes(flags), isolated=isolated), **arguments) else 1


@contextmanager
def advising_for(parser: argparse.ArgumentParser) -> Iterator[None]:
    """For a command with few flags, whose errors must not advise the others."""
    from bench.cli.advice import for_flags
    from bench.core.errors import InputError, WorkerLost

    try:
        yield
    except (InputError, WorkerLost) as error:
        error.args = (for_flags(str(error), re.findall(r"--[a-z-]+", parser.format_usage())),)
        raise


def _changes(flags: dict[str, Any]) -> dict[str, list[Any]]:
    """The keys that the flags replace in every block, each with its values."""
    from bench.core.errors import InputError
    from bench.runs.planning.sweep_file import parse_yaml

    pairs = []
    for assignment in flags.get("set", ()):
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, as in training.rounds=50, not {assignment!r}.")
        pairs.append((key.strip(), [parse_yaml(text, f"--set {key}")]))
    if datasets := flags.get("datasets"):
        pairs.append(("dataset", [str(Path(name)) for name in datasets]))  # photos/ and photos are one setting
    pairs += [(key, flags[f"{key}s"]) for key in ("model", "regime", "beta", "seed", "budget") if flags.get(f"{key}s")]
    if methods := flags.get("methods"):
        pairs.append(("methods", [methods]))
    changes: dict[str, list[Any]] = {}
    for key, values in pairs:
        if changes.get(key, values) != values:
            _warn_of_replacing(key, " ".join(map(str, changes[key])), " ".join(map(str, values)))
        changes[key] = values
    return changes
