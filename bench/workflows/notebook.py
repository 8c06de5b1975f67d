"""Run one scenario from Python, and get its frame, its scores and its models."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from torch import nn

from bench.core.errors import InputError, unknown
from bench.core.workspace import Workspace, default_data_dir
from bench.plugins.loading import enter, read_plugins
from bench.runs.artefacts.export import as_module
from bench.runs.artefacts.identity import basis_digest
from bench.runs.planning.fit import refuse_misfit
from bench.runs.planning.plan import plan
from bench.runs.workers.pipeline import Done, run_job
from bench.score.building import make_board
from bench.score.frames import score_frame, to_frame
from bench.score.pairing import paired
from bench.spec.scenario import Scenario
from bench.spec.stored import current_name


class Run:
    """What `bench.run` returns."""

    def __init__(self, done: Sequence[Done]) -> None:
        #: One row for each method and request, with the columns of `load_results`.
        self.frame = to_frame(each.record for each in done)
        self._done = {(each.call.name, each.outcome.step): each for each in done}

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row for each method and request, with the columns of `load_scores`. One seed gives no interval."""
        return score_frame(make_board(paired([each.record for each in self._done.values()])))

    def model(self, method: str, step: int | None = None) -> nn.Module:
        """A method's model after the last request, or after request `step`. It maps images in [0, 1] to logits.

        For a table or texts it reads the vectors that its own `encode` makes.
        """
        name, steps = current_name(method), max(number for _, number in self._done)
        if (name, 1) not in self._done:
            raise InputError("It was not run. " + unknown("method", name, {ran for ran, _ in self._done}))
        if step is not None and not 1 <= step <= steps:
            raise InputError(f"step is {step}, but the requests are numbered 1 to {steps}.")
        done = self._done[name, step or steps]
        if (outcome := done.outcome).state is None or done.world is None:
            raise InputError(f"{name} has no model. Its status is {outcome.status}: {outcome.message}.")
        return as_module(done.world, outcome.state)


def run(
    scenario: Scenario | Mapping[str, Any] | None = None,
    methods: str | Sequence[str] | Mapping[str, Mapping[str, Any]] | None = None,
    *,
    data_dir: str | Path | None = None,
    device: str = "cpu",
    plugins: Iterable[str | Path] = (),
) -> Run:
    """`scenario` and `methods` are written as in a sweep file. No record is written; the cache is the sweep's."""
    folder = Path(data_dir).resolve() if data_dir else default_data_dir()
    workspace = Workspace(folder, device=device, plugins=read_plugins(map(Path, plugins)))
    enter(workspace)
    block = scenario.model_dump(exclude_unset=True) if isinstance(scenario, Scenario) else dict(scenario or {})
    if "grid" in block:
        raise InputError("bench.run takes one scenario. Loop over the grid, or use python -m bench.sweep.")
    [job] = plan([block if methods is None else block | {"methods": methods}])
    basis = basis_digest(job.scenario, workspace)
    refuse_misfit(job, workspace)
    return Run(list(run_job(job, basis, workspace, forgiving=False)))
