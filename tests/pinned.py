"""The numbers that a protocol stands for.

`python -m tests.pinned` adds to the protocol's file what it lacks. It changes no number that is already there.
"""

import json
import math
import os
import tempfile
from pathlib import Path

import torch

import bench
from bench.spec.format1 import FORMAT_1_DEFAULTS
from bench.spec.protocol import PROTOCOL
from bench.spec.scenario import flatten

PLUGIN = Path(__file__).with_name("tiny_plugin.py")
TINY = {
    "dataset": "tiny",
    "model": "tiny-rounded",
    "precision": 64,
    "clients": 4,
    "beta": 1.0,
    "attack.size": 2,
    "pretraining": {"epochs": 2, "head_ridge": 0.3},  # a small ridge lets L-BFGS amplify rounding
    "training.rounds": 10,
    "training.local_steps": 2,
    "training.batch_size": 16,
}
FEW = ["sata", "federaser", "ewsga", "fedosd"]
SHORT = {"training.rounds": 4}
SCRATCH = {"regime": "full", "data.public": 0, **SHORT}
FIELD = {"momentum": 0.9, "l2": 0.01, "lr_decay": 0.9, "clients_per_round": 3, "augment": True}
PROBES = {"canaries.share": 1, "audit.revive": True}
ATTACKS = {"replacement": {}, "dba": {}, "neurotoxin": {}, "label-flip": {"source": 1}}
CASES = {
    **{regime: ({"regime": regime}, "all") for regime in ("linearized", "probe", "full", "ntk")},
    "pruning": (
        {"model": "tiny-cnn", "regime": "full", "request": {"kind": "class", "classes": ["b"]}, **SHORT},
        ["pruning", "fused"],
    ),
    "rapid": ({"regime": "full", "budget": {"rounds": 1.0, "flops": 1.0}}, ["rapid"]),
    "samples": ({"regime": "probe", "request.kind": "samples", "attack.trigger": "blend", **SHORT}, "all"),
    "class": ({"regime": "full", "request.kind": "class", "request.classes": ["b"], **SHORT}, "all"),
    "sequential": ({"request.kind": "sequential", "training.participation": 0.7, "beta": "iid", **SHORT}, "all"),
    "fedprox": ({"training.algorithm": "fedprox", "training.local_epochs": 1, **SHORT}, FEW),
    "scaffold": ({"training.algorithm": "scaffold", "regime": "full", **SHORT}, FEW),
    "feddc": ({"training.algorithm": "feddc", "regime": "ntk", **SHORT}, FEW),
    "adamw": ({"training.optimizer": "adamw", "training.lr": 0.01, **SHORT}, FEW),
    "cnn-full": ({"model": "tiny-cnn", "regime": "full", **SHORT}, FEW),
    "cnn-linearized": ({"model": "tiny-cnn", "training.optimizer": "adamw", "training.rounds": 2}, ["sata"]),
    "field": (SCRATCH | {"model": "tiny-cnn", "network": {"norm": "batch", "dropout": True}, "training": FIELD}, FEW),
    "shards": (SCRATCH | {"beta": "shards", "training": {"optimizer": "adam", "weighting": "equal"}}, ["sata"]),
    **{
        kind: (SCRATCH | PROBES | {"attack": {"kind": kind} | keys, "clients": 6}, []) for kind, keys in ATTACKS.items()
    },
    "probes": (PROBES | SHORT, []),
    "audits": (
        {"after.rounds": 2, "audit": {"optimum": True, "relearn": 4, "shadows": 4}, "data.validation": 0.2, **SHORT},
        ["f2l2", "sga"],
    ),
}
# Seconds vary, and a solver's last residual is rounding error.
NOT_PINNED = {"seconds", "threads", "protocol", "format_version", "diagnostics.residual", "newton_residual", "blind"}


def leaves(value, name=""):
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(part, f"{name}.{key}" if name else key)
    elif isinstance(value, int | float) and not math.isnan(value) and name not in NOT_PINNED:
        yield name, value


def spelled_out(block):
    """The whole config, with the defaults that held when the numbers were pinned."""
    given = flatten(block)
    ordinary = {"training.lr": 0.02, "training.mu": 0.0}
    probe = {"training.rounds": 50, "training.mu": 0.001, "attack.trigger": "colour"}
    by_value = {
        ("regime", "full"): ordinary,
        ("regime", "ntk"): ordinary,
        ("regime", "probe"): probe,
        ("training.optimizer", "adam"): {"training.lr": 1e-3, "training.server_momentum": 0.0},
        ("training.optimizer", "adamw"): {"training.lr": 1e-4, "training.server_momentum": 0.0},
        ("training.algorithm", "feddc"): {"training.server_momentum": 0.0},
        ("request.kind", "class"): {"attack.fraction": 0.0},
        ("request.kind", "sequential"): {"request.count": 2},
        ("attack.kind", "dba"): {"request.count": 4, "attack.label": 2, "attack.fraction": 20 / 64},
        ("attack.kind", "neurotoxin"): {"after.rounds": 10},
        ("attack.kind", "label-flip"): {"attack.fraction": 1.0},
    }
    config = FORMAT_1_DEFAULTS | {"partition": "dirichlet"}
    for (key, value), defaults in by_value.items():
        config |= defaults if given.get(key) == value else {}
    return config | given


def pinned_parameters(case):
    """A method's defaults may change, so it is given those that it had."""
    choices = {"kd.clip": None, "ewsga.fisher": "retained", "federaser.norms": "global", "fedosd.server": "scenario"}
    return {f"methods.{key}": value for key, value in (choices | {"pga.radius_of": "distance"}).items()} | {
        f"methods.{key.split('/')[1]}.{name.removeprefix('params.')}": value
        for key, numbers in read(PROTOCOL).items()
        for name, value in numbers.items()
        if key.startswith(f"{case}/") and name.startswith("params.")
    }


def compute(case):
    """Every number of every record, and the model's answer to one image, by method and request."""
    changes, methods = CASES[case]
    controls = {"controls": ["reset", "retrain-reseeded", "retrain-stopped"]}  # the rivals are among "all"
    run, found = (
        bench.run(spelled_out(TINY | changes) | controls | pinned_parameters(case), methods, plugins=[PLUGIN]),
        {},
    )
    image = torch.linspace(0, 1, 36, dtype=torch.float64).view(1, 1, 6, 6)
    for row in run.frame.drop(columns="config").to_dict("records"):
        if row["status"] == "ok":
            row["logits"] = run.model(row["method"], row["step"])(image)[0].tolist()
        texts = {name: row[name] for name in ("setting_id", "status")}
        found[f"{case}/{row['method']}/{row['step']}"] = texts | dict(leaves(row))
    return found


def path_of(protocol):
    return Path(__file__).with_name("fixtures") / "pinned" / f"protocol-{protocol}.jsonl"


def read(protocol):
    path = path_of(protocol)
    return dict(map(json.loads, path.read_text().splitlines())) if path.exists() else {}


def extend(protocol):
    pinned = read(protocol)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["BENCH_CACHE_DIR"] = cache
        for case in CASES:
            for key, numbers in compute(case).items():
                short = {k: float(f"{v:.10g}") if isinstance(v, float) else v for k, v in numbers.items()}
                pinned[key] = short | pinned.get(key, {})
    path_of(protocol).write_text("".join(json.dumps(item, separators=(",", ":")) + "\n" for item in pinned.items()))


if __name__ == "__main__":
    extend(PROTOCOL)
