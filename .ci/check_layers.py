"""Checks that each folder includes only what docs/architecture.md allows."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Each may use those before it.
LAYERS = [
    *("core", "platform", "threads", "cache", "ir", "onnx", "analysis", "io"),
    *("device", "observe", "compiler", "runtime", "passes", "weights", "exec", "kernels"),
    *("schedule", "batching", "tensorrt", "verify", "sequence", "tune", "api", "tools"),
]
# Headers that only some folders may include.
RESTRICTED = {
    r"cuda\w*\.h|cufile\.h|nvrtc\.h|device/cuda/(driver|cuda_graph|cuda_kernels)\.h": (
        "src/device/cuda/",
    ),
    r"nvtx3/.*": ("src/observe/nvtx.cpp",),
    r"onnxruntime\w*\.h": (
        "src/runtime/",
        "include/ortlane/inference_session.h",
        "include/ortlane/ort_",
    ),
    r"runtime/(ort|ort_\w+|session_options|allocators)\.h": ("src/runtime/",),
    r"(sys/\w+|unistd|dlfcn|fcntl|pthread|sched|link|elf|windows|winsock2|io)\.h": (
        "src/platform/",
        "bindings/python/src/sockets.h",
    ),
    r"platform/(linux|windows)/.*": ("src/platform/",),
    r"(fmt|nlohmann|CLI)/.*": ("src/", "cli/"),
}


def allowed_layers(file: str) -> list[str]:
    top, folder = file.split("/")[:2]
    if top == "src":
        before = LAYERS[: LAYERS.index(folder) + 1]
        # The baselines that tools time must not touch what they are compared with.
        serving = ("exec", "schedule", "batching", "verify", "sequence")
        return [name for name in before if folder != "tools" or name not in serving]
    return ["core", "platform", "io", "tools"] if top == "cli" else []


def violation(file: str, header: str) -> bool:
    for pattern, folders in RESTRICTED.items():
        if re.fullmatch(pattern, header) and not file.startswith(folders):
            return True
    layer = header.split("/")[0]
    return layer in LAYERS and layer not in allowed_layers(file)


def main() -> int:
    found = [
        f"{file} may not include {header}"
        for top in ("include", "src", "cli", "bindings")
        for path in sorted((ROOT / top).rglob("*"))
        if path.suffix in (".h", ".hpp", ".cpp")
        for file in [path.relative_to(ROOT).as_posix()]
        for header in re.findall(r'^#include [<"](.+)[>"]', path.read_text(), re.MULTILINE)
        if violation(file, header)
    ]
    print("\n".join(found) or "The layers hold.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
