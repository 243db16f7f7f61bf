"""What differs between Linux and Windows. Importing it lets `_core` find ortlane's library."""

import os
import sys
from pathlib import Path

#: The package's programs, and on Windows its libraries.
PROGRAMS = Path(__file__).parent / "bin"

if sys.platform == "win32":
    CUDA_DRIVER = "nvcuda.dll"
    os.add_dll_directory(str(PROGRAMS))
else:
    CUDA_DRIVER = "libcuda.so.1"


def library_file(stem: str) -> str:
    """The name of a library without a version."""
    return f"{stem}.dll" if sys.platform == "win32" else f"lib{stem}.so"
