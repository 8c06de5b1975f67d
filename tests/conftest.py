import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.commands import forget_plugins_in

os.environ |= {"OMP_NUM_THREADS": "1", "WANDB_ERROR_REPORTING": "false", "HF_HUB_OFFLINE": "1", "COLUMNS": "200"}
os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])  # for the commands that tests start
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    """No test sees the user's cache or data, or another test's."""
    monkeypatch.setenv("BENCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("BENCH_DATA_DIR", str(tmp_path / "data"))


@pytest.fixture(autouse=True)
def no_plugin_outlives_its_test(tmp_path):
    yield
    forget_plugins_in(tmp_path)


@pytest.fixture(autouse=True)
def seeded_torch():
    """A test's random networks do not depend on which tests ran before it."""
    import torch  # after OMP_NUM_THREADS is set

    torch.manual_seed(0)
