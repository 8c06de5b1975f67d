"""The wandb workspace for the runs that the harness logs."""

from typing import Any

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

_AGAINST_BETA = ["test_acc", "bsr", "gap", "forget_acc", "l2_to_retrain", "mia_auc", "flops_total", "storage_bytes"]


def dashboard(entity: str, project: str) -> Any:
    def scatter(title: str, x: Any, y: str, log_x: bool = False) -> Any:
        return panels.ScatterPlot(title=title, x=x, y=panels.SummaryMetric(y), log_x=log_x)

    sections = {
        "Leaderboard": [panels.WeavePanelSummaryTable(table_name="leaderboard")],
        "Trade-offs": [
            scatter("Accuracy against BSR", panels.SummaryMetric("bsr"), "test_acc"),
            scatter("Gap against FLOPs", panels.SummaryMetric("flops_total"), "gap", log_x=True),
            panels.BarPlot(title="Storage", metrics=["storage_bytes"], groupby=panels.Config("method")),
        ],
        "Against β (IID at 100)": [scatter(name, panels.Config("beta_axis"), name, True) for name in _AGAINST_BETA],
        "Recovery": [
            panels.LinePlot(title=name, x="curve/round", y=[f"curve/{name}"], groupby=panels.Config("method"))
            for name in ("test_acc", "bsr", "forget_acc")
        ],
        "Tuning": [
            panels.LinePlot(title="λ", x="trial/lam", y=["trial/accuracy", "trial/bsr"], log_x=True),
            panels.LinePlot(title="Objective against the main parameter", x="trial/main_parameter", y=["trial/value"]),
        ],
    }
    built = [workspaces.Section(name=name, panels=own, is_open=True) for name, own in sections.items()]
    return workspaces.Workspace(entity=entity, project=project, name="Federated unlearning", sections=built)
