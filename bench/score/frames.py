"""Records and scores as tables for the user's own analysis."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from bench.score.board import Board, Entry, Setting
from bench.score.pairing import paired
from bench.spec.records import Record

_NUMBERS = [
    name
    for name, schema in Record.model_json_schema()["properties"].items()
    if schema.get("anyOf", [{}])[0].get("type") in ("number", "integer")
]


def to_frame(records: Iterable[Record]) -> pd.DataFrame:
    """With each record's gap to the retraining of its scenario."""
    rows = [run.record.model_dump() | {"gap": run.gap} for run in paired(list(records))]
    frame = pd.DataFrame(rows, columns=None if rows else [*Record.model_fields, "gap"])
    frame = frame.astype({name: float for name in _NUMBERS if frame[name].dtype == object})
    order = ["dataset", "model", "regime", "setting_id", "seed", "step", "method", "selection", "fingerprint"]
    return frame.sort_values(order, ignore_index=True)


def score_frame(board: Board) -> pd.DataFrame:
    settings = {setting.key: (track.name or None, setting) for track in board.tracks for setting in track.settings}
    rows = [
        {"track": track} | _scores(setting, entry)
        for track, setting in settings.values()
        for _, entry in sorted(setting.rows.items())
        if entry.selections
    ]
    return pd.DataFrame(rows).astype({"beta": float})


def _scores(setting: Setting, entry: Entry) -> dict[str, Any]:
    ranked = setting.ranking.entries.get(entry.variant, entry)
    return {
        **setting.axes,
        "method": entry.method,
        "variant": entry.variant,
        "budget": setting.ranking.budget,
        "seeds": entry.statuses.get("ok", 0),
        "valid": setting.valid,
        "why_invalid": setting.ranking.why_invalid,
        "residue": entry["residue"].mean,
        "probe": entry.probe,
        **{name: entry[name].mean for name in ("damage", "mark", "score")},
        "score_half_width": entry["score"].half_width,
        **{name: entry[name].mean for name in ("speedup", "flops_prepare", "gap")},
        "blind": entry.blind,
        "rival": ranked.rival,
        "beats_rival": ranked.beats_rival == "yes",
        "shares": entry.shares,
        "detection_limit": setting.detection_limit,
        "chi2_failed": entry.chi2_failed,
        "over_budget": bool(entry.over_budget),
        "unranked": entry.unranked,
        "other_machine": entry.foreign,
        "machines": "; ".join(setting.ranking.machines),
    }
