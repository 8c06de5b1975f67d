"""The stored result of one method on one scenario.

A `#:` comment is the manual's text for its column, and for the columns after it that have none.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, cast

from pydantic import Field, NonNegativeFloat, NonNegativeInt, model_validator

from bench.spec.columns import Column
from bench.spec.stored import Stored

# What is added to a record's own columns when it is loaded or measured.
DERIVED_COLUMNS = ("gap", "variant", "backdoor_took", "flops_total", "comm_total", "round")
LOSSES = ("test_loss", "forget_loss", "retain_loss")
EVIDENCE = {
    "figure": "reproduces a published figure",
    "code": "agrees with the authors' code",
    "third-party": "agrees with a third party's code",
    "hand": "agrees with a hand calculation only",
    "none": "not checked",
}
MARK = "mark of "  # begins the name of the mark's trace in one tensor
Traces = dict[str, tuple[float, float]]  # by probe, its effect and its z
Rate = Annotated[float, Field(ge=0, le=1 + 1e-9)]


def _column(source: str, title: str, format: str, better: str | None = None) -> Any:
    """Declares a measured number. Its source is `rates`, `costs`, or the built-in metric that gives it."""
    return Field(None, title=title, json_schema_extra={"source": source, "format": format, "better": better})


class Record(Stored):
    setting_id: str  #: What names the run. `step` counts a sequence's requests from 1.
    seed: int
    step: int
    method: str
    params: dict[str, Any]  #: All parameters.
    selection: str  #: `default`, `manual`, or the tuning rule.
    dataset: str  #: The setting's main axes, and the leavers' names.
    model: str
    regime: str
    partition: str
    beta: float | None
    clients: int
    request: str
    targets: list[str] = Field(default_factory=list)
    #: The outcome, and its reason. Weights or outputs that are not finite have diverged.
    status: Literal["ok", "diverged", "unsupported", "failed"]
    message: str | None = None
    test_acc: Rate | None = _column("rates", "Test accuracy %", "percent", "higher")  #: Clean test accuracy.
    #: The attack's success. For a backdoor, on triggered test samples of the other classes.
    bsr: Rate | None = _column("rates", "BSR %", "percent", "lower")
    #: Accuracy on the forgotten samples that were not poisoned.
    forget_acc: Rate | None = _column("rates", "Forgotten data %", "percent")
    #: Test accuracy with classes weighted as in the forgotten data.
    target_test_acc: Rate | None = _column("rates", "Target's classes %", "percent")
    test_loss: float | None = _column("rates", "Test loss", ".4g", "lower")  #: Mean losses, for a task without classes.
    forget_loss: float | None = _column("rates", "Loss on forgotten data", ".4g", "lower")
    retain_loss: float | None = _column("rates", "Loss on retained data", ".4g", "lower")
    #: ‖w − w_retrain‖₂ over the trained weights.
    l2_to_retrain: NonNegativeFloat | None = _column("rates", "L2 to retrain", "figures", "lower")
    #: Extra work and traffic during training, for every client.
    flops_prepare: NonNegativeInt | None = _column("costs", "FLOPs to prepare", "count", "lower")
    comm_prepare_bytes: NonNegativeInt | None = _column("costs", "Traffic to prepare", "bytes", "lower")
    #: Work after the request, and the clients' part of it.
    flops_unlearn: NonNegativeInt | None = _column("costs", "FLOPs to unlearn", "count", "lower")
    flops_unlearn_clients: NonNegativeInt | None = _column("costs", "of which on clients", "count", "lower")
    #: Kept on the server and the clients, beyond the current model, w₀ and the public split.
    storage_bytes: NonNegativeInt | None = _column("costs", "Storage", "bytes", "lower")
    #: Traffic, rounds and wall time after the request.
    comm_bytes: NonNegativeInt | None = _column("costs", "Traffic to unlearn", "bytes", "lower")
    rounds: NonNegativeInt | None = _column("costs", "Rounds", ".0f", "lower")
    seconds: float | None = None
    over_budget: bool | None = None  #: Whether it spent too much, and its rounds as the budget counts them.
    rounds_charged: NonNegativeFloat | None = None
    statistics: Literal["own", "retained"] | None = None  #: Whose BatchNorm statistics the model has.
    uncounted: list[str] = Field(default_factory=list)  #: Heavy operators that the FLOPs leave out.
    #: The canaries' trace in the gradients by the inputs.
    canary_z: float | None = _column("canaries", "Canary z", ".1f", "zero")
    canary_sign_z: float | None = _column("canaries", "Canary z of the signs", ".1f", "zero")
    canary_chi2: NonNegativeFloat | None = _column("canaries", "Canary χ²", ".0f")
    canary_count: NonNegativeInt | None = _column("canaries", "Canaries", ".0f")
    #: The backdoor's success, or token accuracy, after revival.
    bsr_revived: Rate | None = _column("revival", "Revived BSR %", "percent", "lower")
    facts_revived: Rate | None = _column("fact-revival", "Revived facts %", "percent", "lower")
    #: What a language model knows.
    answer_prob: Rate | None = _column("knowledge", "Answer probability", ".3f", "lower")
    truth_ratio: Rate | None = _column("knowledge", "Truth ratio", ".3f")
    min_k_auc: Rate | None = _column("knowledge", "Min-K% AUC", ".3f")
    extraction: Rate | None = _column("knowledge", "Extraction strength", ".3f", "lower")
    forget_quality: Rate | None = _column("knowledge", "Forget quality", ".2g", "higher")
    retained_answer_prob: Rate | None = _column("knowledge", "Retained answer probability", ".3f", "higher")
    retained_truth_ratio: Rate | None = _column("knowledge", "Retained truth ratio", ".3f", "higher")
    unseen_acc: Rate | None = _column("knowledge", "Unseen answers %", "percent")
    general_knowledge: Rate | None = _column("knowledge", "General knowledge %", "percent", "higher")
    #: Under label flipping, the flipped class's accuracy.
    source_recall: Rate | None = _column("source-recall", "Flipped class %", "percent", "higher")
    #: For an imported federation, the accuracy of the harness's recipe.
    recipe_acc: Rate | None = _column("rates", "The recipe's accuracy %", "percent")
    #: BSR as others count it: on all test samples, and on the poisoned training samples.
    bsr_all: Rate | None = _column("other-rates", "BSR % of all classes", "percent", "lower")
    bsr_train: Rate | None = _column("other-rates", "BSR % in training", "percent", "lower")
    mia_auc: Rate | None = _column("loss-attack", "Loss attack AUC", ".3f")  #: The two membership attacks.
    mia_tpr: Rate | None = _column("loss-attack", "TPR % at 1% FPR", "percent")
    lira_auc: Rate | None = _column("u-lira", "U-LiRA AUC", ".3f")
    lira_tpr: Rate | None = _column("u-lira", "U-LiRA TPR %", "percent")
    #: Jensen-Shannon divergence from `retrain` in bits, and the share of equal predictions.
    js_to_retrain: Rate | None = _column("behaviour", "JS, bits", ".4f", "lower")
    agreement: Rate | None = _column("behaviour", "Agreement %", "percent", "higher")
    #: The lowest and the mean test accuracy with classes weighted as in a retained client's data.
    retained_acc_worst: Rate | None = _column("behaviour", "Worst client %", "percent", "higher")
    retained_acc_mean: Rate | None = _column("behaviour", "Mean client %", "percent", "higher")
    #: The most accuracy that any retained client loses.
    retained_acc_drop: float | None = _column("worst-client", "Worst client's loss, points", "percent", "lower")
    traces: Traces = Field(default_factory=dict)  #: Each twin probe's and the mark's effect and z.
    #: By name, on the client's own test rows, or else with its classes' weights.
    client_acc: dict[str, Rate] = Field(default_factory=dict)
    #: The classes' mean accuracy, and their mean area under the ROC curve.
    balanced_acc: Rate | None = _column("balanced-accuracy", "Balanced accuracy %", "percent", "higher")
    auroc: Rate | None = _column("auroc", "AUROC", ".3f", "higher")
    #: Rounds on all data until accuracy on the forgotten data is within a point of `original`'s.
    relearn_rounds: int | None = _column("relearning", "Rounds to relearn", ".1f")
    relearned: bool | None = _column("relearning", "Seeds that relearned", ".0%")
    l2_bound: float | None = _column("certificate", "Bound to retrain", "figures", "lower")  #: The certificate.
    optimum_bound: float | None = _column("certificate", "Bound to the optimum", "figures", "lower")
    l2_to_optimum: float | None = _column("certificate", "L2 to the optimum", "figures", "lower")
    newton_bound: float | None = _column("certificate", "Newton's bound to the optimum", "figures", "lower")
    newton_l2_bound: float | None = _column("certificate", "Newton's bound to retrain", "figures", "lower")
    newton_bound_exact: bool | None = _column("certificate", "Seeds where it is no estimate", ".0%")
    newton_residual: float | None = _column("certificate", "Solver's residual", "figures", "lower")
    diagnostics: dict[str, float | None] = Field(default_factory=dict)  #: The method's own numbers.
    #: Measures after each further round, from 0. Distances are to `retrain` before its own.
    curve: list[dict[str, float | None]] = Field(default_factory=list)
    progress: list[dict[str, float]] = Field(default_factory=list)  #: Test accuracy and FLOPs along retraining.
    reference: bool  #: Whether it is a control, whether it claims to be blind, and why it can have no place.
    blind: bool | None = None  # None without a model, and in older records
    unranked: str | None = None
    description: str | None = None  #: The method's summary, source and grade of evidence.
    citation: str | None = None
    evidence: str | None = None
    #: The parameters in which it left the source's variant. Older records have none.
    departures: list[str] | None = None
    secure_aggregation: bool | None = None  #: Whether it works under secure aggregation, and who took part.
    parties: list[str]
    overrides: dict[str, Any]  #: The parameters that you set.
    basis: str  #: Digests of the data and the scenario's code, of the method, and of everything.
    recipe: str
    fingerprint: str
    #: The columns of your own metrics, with their digests and formats.
    metrics: dict[str, str] = Field(default_factory=dict)
    metric_columns: dict[str, Column] = Field(default_factory=dict)
    replaced: list[str] = Field(default_factory=list)  #: The built-ins whose place a plugin of yours took.
    artefacts: dict[str, str] = Field(default_factory=dict)  #: The ids of what it rests on in the cache.
    outcome_id: str | None = None
    device: str | None = None  #: Where it ran, the whole scenario, and the libraries' versions.
    threads: int | None = None
    config: dict[str, Any]
    versions: dict[str, str]

    @model_validator(mode="after")
    def _has_its_numbers(self) -> Self:
        if self.status == "ok" and self.test_acc is None and self.test_loss is None:
            raise ValueError("its status is ok, but it has no test_acc or test_loss")
        return self


def departures_in(params: Mapping[str, Any], faithful: Mapping[str, Any]) -> list[str]:
    """The parameters that make a run a variant of this benchmark's. No source recovers with the rival's optimiser."""
    return [name for name, value in {"recovery": None, **faithful}.items() if params.get(name, value) != value]


def columns_of(*sources: str) -> dict[str, Column]:
    """The declared columns of these sources, or of all."""
    declared = {name: (field.title, cast(Any, field.json_schema_extra)) for name, field in Record.model_fields.items()}
    return {
        name: Column(title, extra["format"], extra["better"])
        for name, (title, extra) in declared.items()
        if title and (not sources or extra["source"] in sources)
    }
