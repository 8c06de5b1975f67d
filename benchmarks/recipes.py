"""Judges a suite's recipes by the controls alone, on the validation split of its tuning seeds.

python -m benchmarks.recipes core --only track=adult
"""

import argparse
import time
from pathlib import Path

from bench.api.method import configure
from bench.core.workspace import Workspace
from bench.observe.evaluator import Evaluator
from bench.runs.artefacts.experiment import Experiment
from bench.runs.planning.suites import read_suite
from bench.runs.studies.searches import Search
from bench.runs.workers.pipeline import standard_world
from bench.score.shares import PROBES, Controls, measured
from bench.score.traces import trace_names
from bench.spec.scenario import Scenario
from bench.workflows.work import Options, planned

SCALE = ("original", "retrain", "reset")
BLIND = ("retrain-stopped", "retrain-fast")


def columns_by_control(scenario: Scenario, workspace: Workspace) -> dict[str, dict]:
    """After the last request."""
    experiment = Experiment(standard_world(scenario, workspace))
    evaluator = Evaluator(experiment.references(), "validation", [*PROBES, "traces"])
    outcomes = {name: list(experiment.outcomes(configure(name, scenario)))[-1] for name in (*SCALE, *BLIND)}
    return {name: evaluator.measure(outcome).columns if outcome.state else {} for name, outcome in outcomes.items()}


def report(scenario: Scenario, by_seed: list[dict[str, dict]]) -> None:
    traces = trace_names(columns["original"] for columns in by_seed)
    arrays = {name: measured([columns[name] for columns in by_seed], traces) for name in (*SCALE, *BLIND)}
    controls = Controls(
        arrays["original"],
        arrays["retrain"],
        arrays["reset"],
        forgets_class=scenario.request.kind == "class",
        traces=traces,
        blind=[arrays[name] for name in BLIND],
    )
    print(f"  {controls.why_invalid or 'valid'}; probes that work: {', '.join(controls.probes)}")
    for name, values in arrays.items():
        means = zip(("accuracy", *PROBES), values.mean(0), strict=False)
        print(f"  {name:16}", *(f"{probe} {mean:.3f}" for probe, mean in means if mean == mean))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite")
    parser.add_argument("--only", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--cache-dir", type=Path)
    flags = parser.parse_args()
    rules = read_suite(flags.suite).rules.tuning
    search = Search(rules.seeds, rules.selection, rules.trials)
    work = planned(Options(flags.suite, only=flags.only, data_dir=flags.data_dir, cache_dir=flags.cache_dir))
    for scenario in {job.scenario.setting_id: job.scenario for job in work.jobs}.values():
        print(scenario.title, flush=True)
        start = time.monotonic()
        report(scenario, [columns_by_control(search.at_seed(scenario, seed), work.workspace) for seed in rules.seeds])
        print(f"  {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
