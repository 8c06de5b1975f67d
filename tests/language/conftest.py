import pytest

from tests.language import tiny_language


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    """No key but the file, its columns and the model."""
    pytest.importorskip("peft")
    folder = tmp_path_factory.mktemp("language")
    tiny_language.save_model(folder / "model")
    file = tiny_language.save_facts(folder / "facts.csv", tiny_language.facts())
    return {
        "dataset": file,
        "model": f"hf:{folder / 'model'}",
        "data": {"question": "q", "answer": "a", "client": "site"},
    }
