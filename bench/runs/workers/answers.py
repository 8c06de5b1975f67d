"""A page of what each language model of a scenario answers. It holds the data's text, so no record does."""

import json
from collections.abc import Iterable
from pathlib import Path

from bench.core.files import write_atomically
from bench.render.markdown import page
from bench.runs.artefacts.adapters import generated
from bench.runs.planning.jobs import Job
from bench.runs.workers.pipeline import Done

SHOWN = 2  # of the forgotten questions, and of the retained ones


def show_answers(done: Done, job: Job, out: Path) -> None:
    """Put this model's answers on the page, beside those of the models that ran before it on the same data."""
    world, state, record = done.world, done.outcome.state, done.record
    path = out / "answers" / f"{job.key}-{record.step}.json"
    known = json.loads(path.read_bytes()) if path.exists() else {}
    models = known["models"] if known.get("basis") == record.basis else {}
    models.pop(done.call.key, None)
    assert world
    layout, sources = world.layout, world.inputs.corpus.train.sources
    retained = [rows[0] for rows in layout.retained(record.step).values()]
    rows: dict[str, Iterable[int]] = {"Forgotten": layout.forgotten(record.step)[:SHOWN], "Retained": retained[:SHOWN]}
    asked = [(part, sources[row]) for part, chosen in rows.items() for row in chosen]
    if state and record.status == "ok":
        models[done.call.key] = generated(world, state.weights, [answer for _, answer in asked])
    write_atomically(path, json.dumps({"basis": record.basis, "models": models}))
    write_atomically(path.with_suffix(".md"), page("answers", title=str(job.scenario), asked=asked, models=models))
