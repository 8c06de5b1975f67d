"""The model at w₀: drawn, read or pretrained on the public split, with its head fitted there."""

import numpy as np
import torch
from torch import nn

from bench.core.hashing import digest
from bench.core.sources import source_digest
from bench.core.workspace import Workspace
from bench.runs.artefacts.identity import model_digest
from bench.runs.artefacts.inputs import Inputs
from bench.spec.protocol import PROTOCOL
from bench.spec.scenario import Scenario, regime_of
from bench.tasks import losses
from bench.tasks.data.corpus import groups
from bench.tasks.models import pretraining
from bench.tasks.models.devices import Device
from bench.tasks.models.network import Network
from bench.tasks.models.prefix import PrefixedNetwork


def pretrain(scenario: Scenario, public: np.ndarray, inputs: Inputs, device: Device, workspace: Workspace) -> None:
    backbone, recipe = inputs.backbone, scenario.pretraining
    if backbone.pretrained or not recipe.epochs or not len(public):
        return
    task, loss = inputs.task, recipe.loss or regime_of(scenario).loss
    key = "pretrained-" + digest(
        PROTOCOL,
        device.rounding,
        scenario.model_dump(mode="json", include={"pretraining", "seed", "precision"}),
        [
            loss,
            scenario.network.norm,
            backbone.preprocessing.shape,
            backbone.head.out_features,
            scenario.task,
            source_digest(type(task)),
        ],
        model_digest(scenario, workspace),
        [backbone.stops_at_head, list(backbone.module.state_dict())],  # the regime can change how the network ends
        *inputs.encoding,
        inputs.keys["train"][public],
        task.targets(inputs.corpus.train)[public],
    )
    with workspace.cache.lock(key):
        entry = workspace.cache.load(key)
        if entry is None:
            module, data = backbone.module, inputs.samples("train", public)
            given = [tensor for tensor in backbone.head.parameters() if tensor.requires_grad and scenario.network.head]
            for parameter in given:
                parameter.requires_grad_(False)
            if any(parameter.requires_grad for parameter in module.parameters()):
                pretraining.pretrain(
                    module, data, losses.BY_NAME[loss][0] if recipe.loss else task.loss, recipe, scenario.seed
                )
            for parameter in given:
                parameter.requires_grad_(True)
            entry = workspace.cache.save(key, {name: t.cpu().numpy() for name, t in module.state_dict().items()})
    backbone.module.load_state_dict({name: torch.from_numpy(array) for name, array in entry.items()})


def _for_the_head(labels: np.ndarray, per_class: int | None) -> np.ndarray:
    """The first few positions of each class."""
    return np.sort(np.concatenate([rows[:per_class] for rows in groups(labels)]))


def initial_network(scenario: Scenario, public: np.ndarray, inputs: Inputs, cached: bool = True) -> Network:
    """A head that is new, or that reads standardised features, is fitted here. With no public split it stays random."""
    backbone, head, regime, choice = inputs.backbone, inputs.backbone.head, regime_of(scenario), scenario.network
    fit = choice.head is None and len(public) > 0 and (regime.on_features or not backbone.has_head)
    if regime.on_features or fit:
        features = inputs.features("train", public)
        centre, scale = pretraining.standardiser(features)
        if fit:
            chosen = _for_the_head(inputs.corpus.train.labels[public], scenario.pretraining.head_samples)
            labels = torch.from_numpy(inputs.task.targets(inputs.corpus.train)[public[chosen]]).to(features.device)
            standard, ridge = (features[chosen] - centre) / scale, scenario.pretraining.head_ridge
            weight, bias = pretraining.fit_head(standard, labels, head.out_features, inputs.task.loss, ridge)
            head.load_state_dict({"weight": weight / scale, "bias": bias - weight @ centre / scale})
        else:
            weight, bias = head.weight.detach() * scale, head(centre).detach()
        if regime.on_features:
            inputs.standardiser = centre, scale
            linear = nn.utils.skip_init(nn.Linear, *weight.shape[::-1], device=weight.device, dtype=weight.dtype)
            linear.load_state_dict({"weight": weight, "bias": bias})
            return Network(nn.Sequential(linear), ["0.weight", "0.bias"], head="0")
    trained = backbone.trained_names(scenario)
    if cached and (split := backbone.split(scenario)):
        return PrefixedNetwork(backbone.module, trained, backbone.head_name, inputs.cached(split[0]), split[1])
    return Network(backbone.module, trained, choice.norm == "batch", choice.dropout, backbone.head_name)
