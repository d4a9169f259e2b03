"""Print the lowest version that pyproject.toml allows of each dependency, as constraints for pip."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
# Ray needs a newer pyarrow than reading Parquet does, and hub VLMs a newer transformers.
left_out = ("dev", "parquet", "vlm")
extras = [needs for name, needs in project["optional-dependencies"].items() if name not in left_out]
for requirement in sum(extras, project["dependencies"]):
    print(re.sub(r"(\[.*\])?>=", "==", requirement))
