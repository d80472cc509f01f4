"""Prints pip constraints that hold each dependency to the lowest version that it may have."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = project["optional-dependencies"]
for_users = [each for name in extras if name != "test" for each in extras[name]]
for requirement in project["dependencies"] + for_users:
    if bound := re.match(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", requirement):
        print(f"{bound[1]}=={bound[2]}")
