import json
import re
from html import unescape

import pytest

HOSTILE = "<img src=x onerror=alert(1)>$\\frac$"


@pytest.fixture(scope="module")
def compared(greywatch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    rows = (f"{n % 97},{n % 7},{n % 2},{HOSTILE if n % 97 > 60 else 'normal'}\n" for n in range(600))
    (folder / "own.csv").write_text("size,<b>day</b>,parity,label\n" + "".join(rows))
    quick = ("--steps", 100, "--wolves", 3, "--iterations", 2, "--hunts", 3)
    archs = (word for arch in ("knn", "goa-elman", "xgboost") for word in ("--arch", arch))
    result = greywatch("compare", folder / "own.csv", *archs, *quick, "--seeds", 2, cwd=folder)
    assert result.returncode == 0, result.stderr
    return result, folder / "comparison"


def test_each_model_meets_its_papers_selectors_from_every_seed(compared):
    result, folder = compared
    report = json.loads((folder / "report.json").read_text())
    methods = [(run["model"], run["selector"]) for run in report["runs"] if run["seed"] == 1]
    assert methods == [
        *((model, s) for model in ("KNN", "GOA-Elman", "GOA-Elman in file order") for s in ("mi", "none")),
        *(("XGBoost", selector) for selector in ("igwo", "gwo", "mi", "none")),
    ]
    assert len(report["runs"]) == 2 * len(methods)
    assert re.search(r"XGBoost, none +\| +3 \| +100\.00%", result.stdout)
    assert [len(runs) for runs in report["convergence"].values()] == [3, 3, 3]
    assert report["ranking"][0] == "size"
    assert report["accuracy_by_features"]["XGBoost"] == {"1": 1, "2": 1, "3": 1}
    assert sorted(path.name for path in folder.iterdir()) == ["report.html", "report.json"]


def test_the_page_needs_no_other_file_and_names_stay_text(compared):
    _, folder = compared
    page = (folder / "report.html").read_text()
    assert all(source.startswith('"data:image/') for source in re.findall(r"<img src=(\S+)", page))
    assert not re.search("<script|<link|<b>|url\\(", page)
    assert HOSTILE in unescape(page)
    assert str(folder.parent) not in page
    sections = (
        "GWO against IGWO",
        "Selected features",
        "number of features",
        "before and after",
        "Calibration",
    )
    assert all(section in page for section in sections)


@pytest.mark.parametrize(
    ("options", "message"),
    [(("--holdout", 0), "nothing to score on"), (("--selector", "paper"), "KDD99's columns")],
)
def test_a_plan_that_cannot_work_is_refused_at_the_start(compared, greywatch, tmp_path, options, message):
    result = greywatch("compare", compared[1].parent / "own.csv", *options, "--out", tmp_path / "out")
    assert (result.returncode, message in result.stderr, (tmp_path / "out").exists()) == (2, True, False)
