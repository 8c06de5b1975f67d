"""A leaderboard's tables as rows of plain text, for Markdown, LaTeX, wandb and the terminal alike."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from bench.render.text import assignments, caveats, troubles, with_arrow, with_spread, written
from bench.score.board import RIVALS, Board, Entry, Ranking, Setting, Table
from bench.spec.records import LOSSES

Rows = list[list[str]]  # the first is the header
QUALITIES = ["gap", "test_acc", "bsr", "bsr_revived", "canary_z", *LOSSES]
MAIN = [*QUALITIES, "flops_total", "storage_bytes", "l2_to_retrain"]
KNOWLEDGE = ["facts_revived", "answer_prob", "forget_quality", "general_knowledge"]  # a language model's
COSTS = ["flops_prepare", "flops_unlearn", "storage_bytes", "comm_total", "rounds"]
_PARTIES = {"target": "target", "retained": "other clients", "public": "public data"}


def measured(names: Iterable[str], settings: Sequence[Setting]) -> list[str]:
    """Those of the columns that some run of these settings has."""
    known = {name for setting in settings for entry in setting.rows.values() for name in entry.measures}
    return [name for name in names if name in known]


def mean(board: Board, entry: Entry, name: str) -> str:
    return written(board.columns[name], entry[name].mean)


def interval(board: Board, entry: Entry, name: str) -> str:
    return with_spread(board.columns[name], entry[name].mean, entry[name].half_width)


def needs(entry: Entry) -> str:
    if "ok" not in entry.statuses:
        return "–"
    return ", ".join(name for party, name in _PARTIES.items() if party in entry.parties) or "server alone"


def ranking_rows(board: Board, ranking: Ranking, costs: bool = True) -> Rows:
    """An invalid setting has neither places nor the columns of the score."""
    has_gap = any("gap" in entry.measures for entry in ranking.entries.values())
    plain = [*(["gap"] if has_gap else LOSSES), *COSTS] if costs else []
    marked = ["mark"] * any("mark" in entry.measures for entry in ranking.entries.values())
    beside = ["damage", *marked, "speedup"]
    scored = ["Place", "Method", "Score", "Residue", "Caught by", *(board.columns[name].title for name in beside)]
    rows = [["Method"] if ranking.why_invalid else scored]
    rows[0] += [*(board.columns[name].title for name in plain), *["Needs"] * costs, "Notes"]
    for name, entry in ranking.entries.items():
        scores = [entry.place or "–", name, interval(board, entry, "score"), mean(board, entry, "residue")]
        scores += [_probe(entry) or "–", *(mean(board, entry, column) for column in beside)]
        rest = [*(mean(board, entry, column) for column in plain), *[needs(entry)] * costs, _notes(entry, ranking)]
        rows.append(([name] if ranking.why_invalid else scores) + rest)
    return rows


def places_across_partitions(board: Board, table: Table) -> Rows:
    """Each method's score and place in each valid setting, with the probe that caught it."""

    def cell(setting: Setting, name: str) -> str:
        if (entry := setting.ranking.entries.get(name)) is None or "score" not in entry.measures:
            return ", ".join(troubles(setting.rows[name])) or "–"
        marks = " †" * bool(entry.over_budget) + f" [{entry.place}]" * bool(entry.place)
        return ", ".join(filter(None, [interval(board, entry, "score"), _probe(entry)])) + marks

    valid = [setting for setting in table.settings if setting.valid]
    body = [[name, *(cell(setting, name) for setting in valid)] for name in table.settings[0].rows]
    return [["Method", *(setting.partition for setting in valid)], *body]


def across_partitions(board: Board, table: Table, column: str) -> Rows:
    settings = table.settings
    rows = [["Method", *(setting.partition for setting in settings)]]
    rows += [[name, *(_cell(board, setting, name, column) for setting in settings)] for name in settings[0].rows]
    if column == "bsr":
        rows.append(["Backdoor took", *(f"{setting.backdoors} of {len(table.seeds)} seeds" for setting in settings)])
    return rows


def across_columns(board: Board, setting: Setting, names: Sequence[str]) -> Rows:
    shown = measured(names, [setting]) or names[:1]
    body = [[name, *(_cell(board, setting, name, column) for column in shown)] for name in setting.rows]
    return [["Method", *(with_arrow(board.columns[column]) for column in shown)], *body]


def share_rows(setting: Setting) -> Rows:
    probes = list(dict.fromkeys(probe for entry in setting.rows.values() for probe in entry.shares))
    body = [
        [name, *(f"{entry.shares[probe]:.2f}" if probe in entry.shares else "–" for probe in probes)]
        for name, entry in setting.rows.items()
        if entry.shares
    ]
    return [["Method", *probes], *body]


def across_clients(board: Board, table: Table, setting: Setting) -> Rows:
    names = [name + " (forgotten)" * (name in table.forgotten) for name in next(iter(setting.clients.values()))]
    column = board.columns["test_acc"]
    body = [
        [variant, *(written(column, rate) for rate in rates.values())] for variant, rates in setting.clients.items()
    ]
    return [["Method", *names], *body]


def parameter_rows(board: Board, setting: Setting) -> Rows:
    firsts = {run.variant: run.record for run in reversed(board.runs) if run.setting == setting.key}
    body = [[name, record.selection, assignments(record.params)] for name, record in firsts.items() if record.params]
    return [["Method", "Chosen by", "Values"], *sorted(body)]


def message_rows(board: Board, setting: Setting) -> Rows:
    seeds = defaultdict(list)
    for run in board.runs:
        if run.setting == setting.key and run.record.message:
            seeds[run.variant, run.record.status, run.record.message].append(str(run.record.seed))
    return [["Method", "Status", "Message", "Seeds"], *([*key, ", ".join(seeds[key])] for key in sorted(seeds))]


def _cell(board: Board, setting: Setting, variant: str, column: str) -> str:
    """The mean and its interval, with what kept a run out of it."""
    entry = setting.rows[variant]
    notes, models = troubles(entry), entry.statuses.get("ok", 0)
    if column not in entry.measures:
        return next(iter(entry.statuses)) if len(notes) == 1 and not models else ", ".join(notes) or "–"
    text = interval(board, entry, column)
    text = f"({text})" if column == "bsr" and not setting.backdoors else text
    notes += [f"n = {entry[column].seeds}"] * (entry[column].seeds < models)
    return text + " †" * bool(entry.over_budget) + f" ({', '.join(notes)})" * bool(notes)


def _probe(entry: Entry) -> str | None:
    """None unless the residue is enough to be written."""
    return entry.probe if entry["residue"].mean >= 0.005 else None


def _notes(entry: Entry, ranking: Ranking) -> str:
    fixed = entry.reference and entry.method not in RIVALS
    notes = ["rival" * (entry.method in RIVALS), "reference" if fixed else "/".join(entry.selections)]
    notes += ["blind" * entry.blind, *troubles(entry)]
    if entry.over_budget:
        notes.append(f"{entry.over_budget} over budget")
    elif entry.unranked and not fixed:
        notes.append(f"not ranked: {entry.unranked}")
    if entry.beats_rival == "yes":
        notes.append(f"✓ beats {entry.rival}")
    elif entry.place and entry.rival and entry["score"].mean >= ranking.entries[entry.rival]["score"].mean:
        notes.append(f"no better than {entry.rival}")
    return ", ".join(filter(None, notes + caveats(entry)))
