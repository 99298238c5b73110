import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.S))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run_and_converge(page):
    names = {"__name__": "example"}
    for block in EXAMPLES[page]:
        exec(block, names)
    if page == "feedback.md":
        assert (names["y"][names["page"]] == 7).mean() > 0.5
    else:
        assert names["model"].duality_gap_ <= names["model"].tol


def test_the_image_search_example_beats_chance(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["image_search.py", "--queries", "4", "--rounds", "3"])
    runpy.run_path(str(ROOT / "examples" / "image_search.py"), run_name="__main__")
    chance, *others = (float(line.split()[-3]) for line in capsys.readouterr().out.splitlines()[2:])
    assert len(others) == 3
    assert min(others) > 3 * chance
