"""Prints the pip requirements of an extra, or else the project's own, one a line.

python tools/extra_packages.py [EXTRA]
"""

import sys
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
needed = project["optional-dependencies"][sys.argv[1]] if sys.argv[1:] else project["dependencies"]
print(*needed, sep="\n")
