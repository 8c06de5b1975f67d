import pytest

import bench
from bench import InputError
from bench.api.method import METHODS
from bench.plugins import loading
from bench.plugins.loading import load_plugins, read_plugins
from tests.commands import ROOT, forget_plugins_in
from tests.language.tiny_language import FOR_LANGUAGE

load_plugins()
BUILT_IN = sorted(name for name, method in METHODS.items.items() if method.__module__.startswith("bench.methods"))
TEMPLATE = """\
import numpy as np
from bench import Method, Range, register

@register("{name}")
class Mine(Method):
    regimes = ("full",)
    share: float = 0.5

    @classmethod
    def search_space(cls, scenario):
        return {{"share": Range(0.0, {high})}}

    def unlearn(self, ctx):
        return {answer}
"""


def plugin(folder, name="mine", answer="ctx.weights", high=1.0):
    (folder / "mine.py").write_text(TEMPLATE.format(name=name, answer=answer, high=high))
    return read_plugins([folder / "mine.py"])


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name not in FOR_LANGUAGE])
def test_every_built_in_method_passes_the_checker(name):
    assert bench.check_method(name) == []


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"answer": "ctx.weights * np.random.default_rng().random()"}, "two runs gave different weights"),
        ({"answer": "ctx.weights.mul_(0.5)"}, "changes ctx.weights in place"),
        ({"answer": "ctx.train(ctx.weights, 1)"}, "uses the 'retained' party"),
        ({"answer": "ctx.weights / 0"}, "not finite"),
        ({"answer": "ctx.weights[1:]"}, "must return weights of shape"),
        ({"high": 0.4}, "outside its search space"),
    ],
)
def test_the_checker_finds_each_fault(tmp_path, fault, words):
    load_plugins(plugin(tmp_path, **fault))
    [problem] = bench.check_method("mine")
    assert words in problem


def test_a_users_method_wins_over_a_built_in_one_until_its_file_is_forgotten(tmp_path):
    load_plugins(plugin(tmp_path, name="sata"))
    assert (METHODS["sata"].__name__, METHODS.replaced()) == ("Mine", [("method", "sata")])
    forget_plugins_in(tmp_path)
    assert (METHODS["sata"].__module__, METHODS.replaced()) == ("bench.methods.sata", [])


def test_a_taken_name_and_a_failed_import_are_refused(tmp_path):
    with pytest.raises(InputError, match="'retrain', a control"):
        load_plugins(plugin(tmp_path, name="retrain"))
    [(_, text)] = files = plugin(tmp_path)
    with pytest.raises(InputError, match=r"twin\.py registers the method 'mine', which .*mine\.py already did"):
        load_plugins([*files, (str(tmp_path / "twin.py"), text)])
    (tmp_path / "broken.py").write_text("\nimport no_such_module\n")
    with pytest.raises(InputError, match=r"broken\.py failed to import at line 2: ModuleNotFoundError"):
        load_plugins(read_plugins([tmp_path / "broken.py"]))


def test_an_installed_package_registers_through_its_entry_point(tmp_path, monkeypatch):
    plugin(tmp_path, name="installed")
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[fedunlearn_bench.plugins]\nmine = mine\n")
    monkeypatch.syspath_prepend(tmp_path)
    loading._load_installed.cache_clear()
    load_plugins()
    assert "installed" in METHODS
    METHODS.forget(str(tmp_path / "mine.py"))


def test_built_in_plugins_use_the_public_api_alone():
    for path in [*ROOT.glob("methods/*.py"), *ROOT.glob("datasets/*.py"), *ROOT.glob("bench/builtin/*/*.py")]:
        assert "from bench." not in path.read_text(), path
        assert "import bench" not in path.read_text(), path


def test_a_default_of_none_lies_outside_a_range():
    assert None not in bench.Range(0.0, 1.0) and 1 in bench.Range(0.0, 1.0)
