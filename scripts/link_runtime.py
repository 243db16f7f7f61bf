"""Fills a folder with links to the installed ONNX Runtime, under the names that a loader wants.

Usage: link_runtime.py FOLDER
"""

import importlib.util
import sys
from pathlib import Path


def link_runtime(folder: Path) -> None:
    package = importlib.util.find_spec("onnxruntime")
    if package is None or package.origin is None:
        sys.exit(f"This needs: {sys.executable} -m pip install onnxruntime")
    folder.mkdir(parents=True, exist_ok=True)
    # The providers too, because ONNX Runtime looks for them beside the name it was loaded by.
    for library in (Path(package.origin).parent / "capi").glob("libonnxruntime*.so*"):
        main = library.name.startswith("libonnxruntime.so")
        link = folder / ("libonnxruntime.so.1" if main else library.name)
        if link.resolve() == library.resolve():
            continue  # Another process may be loading it.
        link.unlink(missing_ok=True)
        link.symlink_to(library)


if __name__ == "__main__":
    link_runtime(Path(sys.argv[1]))
