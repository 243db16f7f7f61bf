"""The soak is for a GPU. A moment of it on the CPU keeps it working."""

import re
import sys

from programs import MODELS, ROOT, run


def test_every_answer_of_a_mixed_load_from_python_is_right():
    arguments = [MODELS, 1, "--device", "cpu", "--graphs", "warmed", "--seed", 0]
    output = run(sys.executable, ROOT / "tests/soak/soak.py", *arguments)
    assert int(re.findall(r"(\d+) answers", output)[-1]) > 0
