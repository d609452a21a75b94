import shutil
import subprocess
from pathlib import Path

import pytest

from mpitrace.viz import linker


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_javascript_modules_pass_their_unit_tests():
    tests = Path(__file__).with_name("modules.test.js")
    result = subprocess.run(["node", "--test", tests], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def link(monkeypatch, files):
    monkeypatch.setattr(linker, "page_file", files.__getitem__)
    return linker.link("main.js", {})


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_linked_modules_find_each_other_across_folders(monkeypatch):
    files = {
        "main.js": 'import { b } from "./x/b.js";\nconsole.log(b);\n',
        "x/b.js": 'import {\n  c,\n} from "../y/b.js";\nexport const b = c + 1;\n',
        "y/b.js": "export const c = 2;\n",
    }
    assert subprocess.check_output(["node", "-e", link(monkeypatch, files)], text=True) == "3\n"


@pytest.mark.parametrize(
    "line",
    [
        "export let a = 1;",
        "export default 1;",
        "export { a };",
        'import { a as b } from "./a.js";',
        'import * as a from "./a.js";',
        'import "./a.js";',
    ],
)
def test_linker_refuses_what_it_cannot_link(line, monkeypatch):
    with pytest.raises(SyntaxError, match=r"main\.js: the linker does not know"):
        link(monkeypatch, {"main.js": line + "\n", "a.js": "export const a = 1;\n"})
