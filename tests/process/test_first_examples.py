"""The four examples that every language has. Each checks its own answers too."""

import re
import sys

import pytest
from programs import BUILD, GPU, ROOT, run

# Each one's models, and what it prints.
EXAMPLES = {
    "first_run": (["affine"], r"3\n5\n7\n9\ndevice "),
    "reused_buffers": (["affine"], r"100 calls .* is 199\n"),
    "chain": (["encoder", "head"], f"10 calls downloaded {40 if GPU else 0} bytes\n"),
    "batching": (["batchable"], r"400 calls ran as \d+ batches\n"),
}


@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.parametrize("language", ["c", "cpp", "python"])
def test_an_example_runs(language, name):
    command = {
        "c": [BUILD / f"bin/c_{name}"],
        "cpp": [BUILD / f"bin/{name}"],
        "python": [sys.executable, ROOT / f"examples/python/{name}.py"],
    }[language]
    models, wanted = EXAMPLES[name]
    printed = run(*command, *(ROOT / f"examples/{model}.onnx" for model in models))
    print(f"\n{language} {name}: {printed}")
    assert re.match(wanted, printed)
