"""Exports or fetches the models of zoo_bench.py that a folder does not have yet.

It needs the network, and the packages of requirements-zoo.txt and requirements-optimum.txt. All of
the models take 3.3 GB.
"""

import argparse
import tempfile
from pathlib import Path

import torch
from zoo.cases import CHOICES, chosen_models
from zoo.recipes import RECIPES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path)
    add("--only", nargs="+", choices=CHOICES, default=["all"], help="models or groups")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in chosen_models(arguments.only):
        if (arguments.folder / f"{name}.onnx").exists():
            continue
        print(f"Making {name}", flush=True)
        torch.manual_seed(0)
        # So that an interrupted recipe leaves no half of a file to be taken for a model.
        with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch, torch.no_grad():
            RECIPES[name](Path(scratch))
            for file in Path(scratch).iterdir():
                file.replace(arguments.folder / file.name)


if __name__ == "__main__":
    main()
