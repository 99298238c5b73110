import inspect
import re
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

import mklearn

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.S))
}


@pytest.fixture(autouse=True)
def headless(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.mark.slow
@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run_and_converge(page):
    names, models = {"__name__": "example"}, []
    for block in EXAMPLES[page]:
        exec(block, names)
        models.append(names.get("model"))
    model = models[-1]
    if page == "README.md":
        assert model.score(names["X_test"], names["y_test"]) > 0.9
    elif page == "guide.md":
        first, X, y = models[1], names["X_test"], names["y_test"]
        assert first.score(X, y) > 0.85
        assert first.feature_relevances_[list(X).index("agent")] < 0.01
        assert ((names["low"] <= y) & (y <= names["high"])).mean() > 0.88
    elif page == "bayesian.md":
        (grouped,) = {own for own in models if hasattr(own, "group_variance_")}
        assert grouped.group_variance_ == pytest.approx(0.25, abs=0.1)
        assert model.kernel_weights_[[0, -1]].argmax(axis=1).tolist() == [0, 1]
    elif page == "clustering.md":
        assert (names["clustering"].predict(names["X"]) == names["subtype"]).mean() > 0.97
        assert names["clustering"].view_weights_["lipids"] < 0.05
    elif page == "mixed-models.md":
        assert model.summary().covariances[2]["ratio"] > 0.8
    else:
        for own in filter(None, models):
            assert own.duality_gap_ <= own.tol
    if page == "specialised.md":
        assert (names["y"][names["page"]] == 7).mean() > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("name", ["multi_omics", "novelty", "tune_and_certify", "pathways"])
def test_the_scripts_draw_their_figures(name, monkeypatch):
    monkeypatch.setattr("sys.argv", [name, "figure.png"])
    names = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    model = names["model"]
    assert model.duality_gap_ <= model.tol
    assert pyplot.imread("figure.png").std() > 0.05
    if name == "multi_omics":
        assert model.summary().views[-1]["view"] == "protein"
    if name == "pathways":
        assert {*names["stability"].selected} == {"HYPOXIA", "DNA_REPAIR"}
        assert {*names["significance"].significant} == {"HYPOXIA", "DNA_REPAIR"}
        assert {*names["alone"].significant} == {"HYPOXIA", "DNA_REPAIR"}
        hazards = names["hazards"]
        assert (
            (hazards["low"] < [1.03, 1.82, 3.32]) & (hazards["high"] > [1.03, 1.82, 3.32])
        ).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("bayesian_table", "skewed_prices", "bayesian_views", "variance_components"),
        *("many_targets", "forecast", "text_and_table", "binding_sites", "molecules"),
        "breeding",
    ],
)
def test_the_bayesian_scripts_converge_and_draw_their_figures(name, monkeypatch):
    monkeypatch.setattr("sys.argv", [name, "figure.png"])
    model = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["model"]
    assert model.stationarity_ <= model.tol
    assert pyplot.imread("figure.png").std() > 0.05


@pytest.mark.slow
def test_the_script_of_subtypes_finds_them_and_draws_its_figure(monkeypatch):
    monkeypatch.setattr("sys.argv", ["subtypes", "figure.png"])
    names = runpy.run_path(str(ROOT / "examples" / "subtypes.py"))
    assert (names["model"].labels_ == names["subtype"]).mean() > 0.95
    assert pyplot.imread("figure.png").std() > 0.05


def test_the_reference_lists_every_public_name():
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    modules = [getattr(mklearn, name) for name in mklearn.__all__]
    modules = [mklearn, *filter(inspect.ismodule, modules)]
    public = {name for own in modules for name in own.__all__ if callable(getattr(own, name))}
    assert set(re.findall(r"^   (\w+)$", text, re.M)) == public


def test_the_readme_lists_every_page_in_the_order_of_the_site():
    contents = (ROOT / "docs" / "index.md").read_text(encoding="utf-8")
    table = (ROOT / "README.md").read_text(encoding="utf-8").partition("## Documentation")[2]
    listed = [name.lower() for name in re.findall(r"^\|[^[]*\[.*?([\w-]+)\.md\)", table, re.M)]
    assert listed == re.findall(r"^[a-z-]+$", contents, re.M)
    assert {page.stem for page in (ROOT / "docs").glob("*.md")} == {"index", *listed}


def test_links_lead_to_files_and_headings():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
        return {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings}

    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        text = page.read_text(encoding="utf-8")
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([^)]+))?\)", text):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            assert not anchor or anchor in anchors(target), (page.name, file, anchor)


def test_the_image_search_example_beats_chance(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["image_search.py", "--queries", "4", "--rounds", "3"])
    runpy.run_path(str(ROOT / "examples" / "image_search.py"), run_name="__main__")
    chance, *others = (float(line.split()[-3]) for line in capsys.readouterr().out.splitlines()[2:])
    assert len(others) == 3
    assert min(others) > 3 * chance
