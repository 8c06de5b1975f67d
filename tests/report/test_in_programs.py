"""index.html in Chromium with the network off, and the paper in pdfLaTeX. Run them with `pytest -m programs`."""

import json
import re
import shutil
import subprocess

import pytest

from bench import paper
from bench.render import figures, pages
from bench.score.board import CONTROLS
from tests.commands import status_of
from tests.report.folders import LARGE, SMALL, THREE_DATASETS, board_of, core_plan, edit, from_core

pytestmark = pytest.mark.programs
ODD = "<img src=x onerror=alert(1)>"
METHODS = ["fedquit", "shards", "not", "sata", "sga", "fedrecovery", "kd", "fedrecover", "continue-to-train"]


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("there is no chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def folder(browser, tmp_path_factory):
    folder = from_core(tmp_path_factory.mktemp("board"), [*CONTROLS, *METHODS], [SMALL, "1ac254b44b2b", LARGE])
    edit(folder, {"method": ODD, "description": f"</script>{ODD} $$x$$", "params": {ODD: ODD}}, method="not")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(figures, "draw", lambda chart: "")
        pages.write_pages(board_of(folder, suite=core_plan()), folder)
    return folder


@pytest.fixture
def visit(browser, folder):
    """Opens an address. An error, a dialog or a request for anything but the page fails the test."""
    troubles, contexts = [], []

    def open_page(address="", width=1280):
        contexts.append(browser.new_context(offline=True, viewport={"width": width, "height": 900}))
        page = contexts[-1].new_page()
        page.on("pageerror", troubles.append)
        page.on("dialog", lambda dialog: (troubles.append(dialog), dialog.dismiss()))
        page.on("console", lambda message: troubles.append(message.text) if message.type == "error" else None)
        page.on("request", lambda request: None if "index.html" in request.url else troubles.append(request.url))
        page.goto(address if "://" in address else (folder / "index.html").as_uri() + address)
        page.wait_for_selector("#controls th")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not troubles


def names(page):
    return page.locator("#usable th").all_text_contents()


def test_the_readers_case_leaves_the_right_methods_best_first(visit):
    page = visit()
    assert names(page)[:3] == ["retrain-fast", "shards", "retrain-public"] and names(page)[-1] == "fedrecover"
    page.get_by_label("Storage, MB").fill("3")
    page.get_by_label("has public data").uncheck()
    assert names(page) == ["retrain-fast", "fedquit", ODD, "sga", "continue-to-train"]
    page.get_by_label("Cost after the request").fill("7")
    assert names(page) == ["fedquit", "sga"]
    assert re.search("fedquit.* its rival retrain-fast.* does not fit your case", page.text_content("#answer"))
    page.get_by_label("Secure aggregation").check()
    assert page.text_content("#answer") == "No ranked method fits your case."
    assert "shards: it does not work under secure aggregation." in page.text_content("#left-out")
    assert names(visit("#retained=0")) == ["kd", "sga", "sata", "fedrecovery"]
    assert names(visit("#retained=0&target=0&public=0")) == ["fedrecovery"]


def test_every_number_in_the_table_is_board_jsons(visit, folder):
    [track], page = json.loads((folder / "board.json").read_text())["tracks"], visit()
    tables = sorted(track["tables"], key=lambda table: -len(table["settings"]))
    views = [(0, 0, track["rankings"][0]), (1, 0, track["rankings"][1])]
    views += [(0, number, setting["ranking"]) for number, setting in enumerate(tables[0]["settings"], 1)]
    read = "rows => rows.map(row => [...row.cells].map(cell => [cell.dataset.column ?? 'name', cell.textContent]))"
    for experiment, view, ranking in views:
        page.select_option("[name=experiment]", index=experiment)
        page.select_option("[name=view]", index=view)
        rows = list(map(dict, page.eval_on_selector_all("tbody tr[class]", read)))
        assert {row["name"] for row in rows} == ranking["entries"].keys()
        for row in rows:
            entry = ranking["entries"][row["name"]]
            expected = {name: (each, 100, 0.05) for name, each in entry["measures"].items() if name in row}
            expected["score"] = (entry["measures"]["score"], 1, 0.005)
            if entry["rival"]:
                expected["rival-score"] = (ranking["entries"][entry["rival"]]["measures"]["score"], 1, 0.005)
            stored, unit = row["storage_bytes"].split()[:2]
            size = expected.pop("storage_bytes")[0]["mean"]
            assert float(stored) * {"B": 1, "kB": 1e3, "MB": 1e6}[unit] == pytest.approx(size, rel=0.005)
            assert len(expected) >= 5 and row["place"] in (entry["place"], "rival", "–")
            for name, (measure, scale, rounding) in expected.items():
                shown = [*map(float, row[name].split(" ± ")), 0][:2]
                wanted = [scale * measure["mean"], scale * (measure["half_width"] or 0)]
                assert shown == pytest.approx(wanted, abs=rounding + 1e-9)


def test_the_keyboard_sorts_and_the_address_shares_the_view(visit):
    page = visit()
    page.get_by_label("The leaver can").focus()
    page.keyboard.press("Space")
    while page.evaluate("document.activeElement.id") != "sort-test_acc":
        page.keyboard.press("Tab")
    for descending in (True, False):
        page.keyboard.press("Enter")
        accuracies = [
            float(text.split()[0]) for text in page.locator("#usable [data-column=test_acc]").all_inner_texts()
        ]
        assert accuracies == sorted(accuracies, reverse=descending) and len({*accuracies}) > 5
    page.select_option("[name=view]", "β = 0.5")
    page.select_option("[name=metric]", "bsr")
    page.get_by_role("button", name="shards").press("Enter")
    assert re.search(
        r"canary_z.*tuned by score.*bench\.sweep \S+shards\S+ --seeds 0 1 2 3 4", page.text_content("#method")
    )
    shared = visit(page.url)
    assert shared.inner_text("main") == page.inner_text("main") and "fedquit" not in names(shared)
    assert shared.input_value("[name=metric]") == "bsr"
    page.go_back()
    page.wait_for_selector("#method", state="hidden")
    assert "lacks the view" in visit("#experiment=gone&budget=x").text_content("#answer")


def test_the_charts_plot_the_boards_numbers_and_a_name_stays_text_on_a_phone(visit, folder):
    page = visit("#cost=storage_bytes&metric=test_acc", width=390)
    page.get_by_role("button", name=ODD).click()
    assert page.text_content("#method h2") == ODD and f"</script>{ODD}" in page.text_content("#method")
    charts = "Bokeh.index.roots.filter(view => view.model.renderers)"
    page.wait_for_function(f"() => Bokeh.documents.length == 4 && {charts}.filter(view => view.is_idle).length == 2")
    assert page.evaluate("Bokeh.index.roots.length") <= 4  # nothing is left of the charts from before the click
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    [track] = json.loads((folder / "board.json").read_text())["tracks"]
    [settings] = [table["settings"] for table in track["tables"] if table["settings"][1:]]
    read = charts + ".flatMap(view => view.model.renderers.map(each => ({...each.data_source.data})))"
    sources = page.evaluate(read)
    line = next(data for data in sources if "label" not in data and data.get("tip", [""])[0].startswith(ODD))
    means = [each["ranking"]["entries"][ODD]["measures"]["test_acc"]["mean"] for each in settings]
    assert line["y"] == pytest.approx([100 * mean for mean in means])
    dots, entries = next(data for data in sources if "label" in data), track["rankings"][0]["entries"]
    assert dots["y"] == [entries[name]["measures"]["score"]["mean"] for name in names(page)]
    assert page.text_content("#front").endswith(": retrain-fast.")  # it stores nothing and has the least score
    assert (folder / "index.html").stat().st_size < 2_000_000


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex")
def test_the_paper_compiles_with_its_citations(tmp_path):
    from_core(tmp_path, [*CONTROLS, "sifu", "fedosd", "not"], THREE_DATASETS)
    edit(tmp_path, {"method": ODD + r"_&%$#{\}~^[x]"}, method="not")
    columns = ["score", "forget_acc:diff", "retained_acc_mean", "mia_auc", "flops_total:diff"]
    assert status_of(paper, tmp_path, "--columns", *columns, "--against", "sifu") == 0
    latex = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode"]
    for program in (latex, ["bibtex"], latex, latex):
        done = subprocess.run([*program, "overview"], cwd=tmp_path / "paper", capture_output=True, errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
    assert "undefined" not in done.stdout and r"Overfull \hbox" not in done.stdout
    assert (tmp_path / "paper/overview.bbl").read_text().count(r"\bibitem") == 2
