import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
EXPECTED_OUTPUT = {
    "link_lists": r"Fe = iron",
    "register_lookup": r"(?s)With \d\d look-ups: 1(4[5-9]|50) of 150 right.*alone: 150 of 150",
    "priced_resource": r"With \d+ requests: 1(4[5-9]|50) of 150 right",
    "language_model_judge": r"'judge': \d+\b.*: 1(4[5-9]|50) of 150 right",
    "plan_anything": r"\d",
}


@pytest.mark.parametrize("name", EXPECTED_OUTPUT)
def test_example_prints_expected_output(name, tmp_path):
    process = subprocess.run([sys.executable, EXAMPLES / f"{name}.py"], capture_output=True, text=True, cwd=tmp_path)
    assert re.search(EXPECTED_OUTPUT[name], process.stdout), process.stdout + process.stderr
