"""List the plugins of every kind, and the presets."""

from collections.abc import Mapping, Sequence

from bench import cli


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.new_parser("list", __doc__)
    cli.add_plugin_flag(parser)
    args = parser.parse_args(argv)

    from bench.api.attack import ATTACKS
    from bench.api.method import METHODS, Provenance
    from bench.api.metric import METRICS
    from bench.core.registry import summary_of
    from bench.federation.aggregators import AGGREGATORS
    from bench.federation.algorithms import ALGORITHMS
    from bench.plugins.loading import load_plugins, read_plugins
    from bench.render.terminal import print_rows
    from bench.render.text import yes_or_no
    from bench.runs.planning.sweep_file import PRESETS, preset_names
    from bench.spec.records import EVIDENCE
    from bench.tasks.data.registries import DATASETS, PARTITIONS
    from bench.tasks.models.registry import CLIP_NAMES, MODELS, TIMM_NAMES
    from bench.tasks.task import TASKS

    load_plugins(read_plugins(args.plugins))
    methods = [
        [name, ", ".join(method.regimes), ", ".join(method.model_fields), summary_of(method)]
        for name, method in sorted(METHODS.items.items())
    ]
    print_rows("Methods", [["Name", "Regimes", "Parameters", "What it does"], *methods])
    cited = [["Name", "Source", "Evidence for the defaults", "Works under secure aggregation"]]
    for name, method in sorted(METHODS.items.items()):
        if not method.reference:
            source = method.provenance or Provenance("none given")
            cited.append([name, source.citation, EVIDENCE[source.evidence], yes_or_no(method.secure_aggregation)])
    print_rows("Where the methods come from", cited)
    datasets = [[name, summary_of(plugin.load)] for name, plugin in sorted(DATASETS.items.items())]
    print_rows("Datasets", [["Name", "What it is"], *datasets, ["PATH", "A folder of class folders, or a manifest."]])
    models = [[name, summary_of(plugin.build)] for name, plugin in sorted(MODELS.items.items())]
    models += [[name, f"open_clip's {full}, with a zero-shot head."] for name, full in CLIP_NAMES.items()]
    models += [[name, f"timm's {full}."] for name, full in TIMM_NAMES.items()]
    print_rows("Models", [["Name", "What it is"], *models, ["resnet18, …", "Any timm model."]])
    partitions = {name: plugin.deal for name, plugin in PARTITIONS.items.items()}
    kinds: dict[str, Mapping[str, object]] = {
        "Partitions": partitions,
        "Attacks": ATTACKS.items,
        "Algorithms": ALGORITHMS.items,
        "Aggregators": AGGREGATORS.items,
        "Tasks": TASKS.items,
        "Metrics": METRICS.items,
    }
    for title, plugins in kinds.items():
        print_rows(title, [["Name", "What it does"], *([name, summary_of(plugins[name])] for name in sorted(plugins))])
    firsts = {name: (PRESETS / f"{name}.yaml").read_text(encoding="utf-8").splitlines()[0] for name in preset_names()}
    print_rows("Presets", [["Name", "What it runs"], *([name, line.lstrip("# ")] for name, line in firsts.items())])
    return 0


if __name__ == "__main__":
    cli.exit_with(main)
