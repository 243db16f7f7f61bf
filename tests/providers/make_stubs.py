"""Builds just enough of NVIDIA's libraries for ONNX Runtime's providers to load without a GPU.

Usage: make_stubs.py FOLDER_OF_THE_PROVIDERS OUTPUT_FOLDER
"""

import re
import subprocess
import sys
from pathlib import Path

# Every other function does nothing, and succeeds.
BODIES = {
    "cudaGetDevice": "(int* device) { *device = 0; return 0; }",
    "cudaGetDeviceCount": "(int* count) { *count = 1; return 0; }",
    "cudaRuntimeGetVersion": "(int* version) { *version = 13000; return 0; }",
    # The test's stream is an integer, which shows that the provider has taken it.
    "cublasSetStream_v2": "(void*, int* stream) { *stream = 1; return 0; }",
    "getInferLibVersion": "() { return 101601; }",
    # An object whose every virtual function gives null.
    "getPluginRegistry": """() {
        static long (*table[64])(), (**object)() = table;
        for (auto& function : table) function = [] { return 0L; };
        return reinterpret_cast<long>(&object);
    }""",
    "createInferBuilder_INTERNAL": '() { throw std::runtime_error("reached the builder"); }',
}


def main(providers: Path, folder: Path) -> None:
    files = [providers / f"libonnxruntime_providers_{name}.so" for name in ("cuda", "tensorrt")]
    tables = subprocess.check_output(["readelf", "-W", "-d", "--dyn-syms", *files], text=True)
    functions = set(re.findall(r"UND ((?:_*cu|create|get[A-Z])\w+)", tables))
    source = "#include <stdexcept>\n" + "".join(
        f'extern "C" long {name}{BODIES.get(name, "() { return 0; }")}\n' for name in functions
    )
    folder.mkdir(parents=True, exist_ok=True)
    for library in set(re.findall(r"Shared library: \[(lib(?:cu|nv).+)\]", tables)):
        link = f"-Wl,-soname,{library},--default-symver"
        command = ["c++", "-shared", "-fPIC", link, "-x", "c++", "-", "-o", str(folder / library)]
        subprocess.run(command, input=source, text=True, check=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
