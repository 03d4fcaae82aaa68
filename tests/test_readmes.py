"""The example in each library's README runs."""

import re
from pathlib import Path

import pytest

READMES = sorted(Path(__file__).parents[1].glob("packages/*/README.md"))


@pytest.mark.parametrize("readme", READMES, ids=lambda path: path.parent.name)
def test_example_prints_a_number(readme, tmp_path, monkeypatch, capsys):
    pytest.importorskip(readme.parent.name.replace("-", "_"))
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", readme.read_text(), re.S)
    exec(example, {})
    assert re.search(r"\d", capsys.readouterr().out)
