"""Times unchanged rapidocr on six rendered pages, before and after `ortlane.patch_onnxruntime()`.

The two run one after the other, each in a process of its own. Each first reads a seventh page, so
that loading CUDA's libraries is timed apart. The exit status is 1 if the text differs.
"""

from __future__ import annotations

import argparse
import gc
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

FIRST_PAGE = ["A first page wakes the libraries"]
PAGES = [
    ["Invoice 20417", "Two boxes of printer paper", "Total due in thirty days"],
    ["The night train leaves from platform nine", "Tickets are sold on board"],
    ["Minutes of the garden club", "Eleven members came", "The roses need water", "Next in May"],
    ["Preheat the oven and butter a large round tin", "Whisk four eggs", "Bake for an hour"],
    ["Room 312", "Breakfast is at seven", "The lift is on the left", "Keys", "Enjoy your stay"],
    ["Heavy rain will reach the coast tonight", "Winds will ease on Sunday"],
]
FONT_SIZE = 32
LINE_HEIGHT = 64
MIN_HEIGHT = 760  # rapidocr enlarges anything smaller.


def render(lines: list[str]) -> Image.Image:
    """A page a little larger than its text, so that no two have one size, as with real scans."""
    font = ImageFont.load_default(FONT_SIZE)
    lines = [line.replace(" ", "  ") for line in lines]  # The spaces of this font are too thin.
    width = 500 + max(int(font.getlength(line)) for line in lines)
    page = Image.new("RGB", (width, MIN_HEIGHT + 32 * len(lines)), "white")
    for row, line in enumerate(lines, start=1):
        ImageDraw.Draw(page).text((60, row * LINE_HEIGHT), line, fill="black", font=font)
    return page


def read_pages(device: str, patched: bool, pages: list[list[str]]) -> dict[str, Any]:
    """The program under test. Only its first statement after the imports knows of ortlane."""
    import onnxruntime
    from rapidocr import RapidOCR

    if patched:
        import ortlane

        # Without an option, ONNX Runtime's own sessions would serve the CPU.
        ortlane.patch_onnxruntime(**({"lanes": 0} if device == "cpu" else {}))

    images = [render(lines) for lines in [FIRST_PAGE, *pages]]
    start = time.perf_counter()
    engine = RapidOCR(
        params={"EngineConfig.onnxruntime.use_cuda": device == "cuda", "Global.log_level": "error"}
    )
    engine(images[0])
    found: dict[str, Any] = {"start_seconds": time.perf_counter() - start, "pages": []}
    for number, image in enumerate(images[1:], start=1):
        start = time.perf_counter()
        page: Any = engine(image)
        seconds = time.perf_counter() - start
        found["pages"].append({"seconds": seconds, "text": list(page.txts or ())})
        print(f"{side_name(patched)}, page {number}: {seconds:.2f} s", file=sys.stderr, flush=True)

    sessions = [item for item in gc.get_objects() if is_a(item, onnxruntime.InferenceSession)]
    found["providers"] = [session.get_providers()[0] for session in sessions]
    if patched:
        found["stats"] = [session.stats() for session in sessions if session.report().lanes > 0]
    return found


def is_a(item: object, wanted: type) -> bool:
    """Unlike `isinstance`, this wakes no lazy proxy."""
    return issubclass(type(item), wanted)


def side_name(patched: bool) -> str:
    return "patched" if patched else "stock"


def environment() -> dict[str, str]:
    """Plain ONNX Runtime does not look for the CUDA libraries that pip installed."""
    nvidia = importlib.util.find_spec("nvidia")
    roots = (nvidia.submodule_search_locations or []) if nvidia else []
    folders = [str(folder) for root in roots for folder in sorted(Path(root).glob("*/lib"))]
    path = os.pathsep.join(filter(None, [*folders, os.environ.get("LD_LIBRARY_PATH")]))
    return {**os.environ, "LD_LIBRARY_PATH": path, "ORT_DISABLE_TELEMETRY": "1"}


def measure(device: str, patched: bool, pages: int, timeout: float) -> dict[str, Any]:
    """Runs one side in a new process, and checks that it ran where it was meant to."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "side.json")
        command = [sys.executable, __file__, "--side", side_name(patched), "--out", str(out)]
        command += ["--device", device, "--pages", str(pages)]
        subprocess.run(command, check=True, timeout=timeout, env=environment())
        found: dict[str, Any] = json.loads(out.read_text())
    if set(found["providers"]) != {f"{device.upper()}ExecutionProvider"}:
        raise RuntimeError(f"The {side_name(patched)} side ran on {found['providers']}.")
    if patched and sum(stats["requests"] > pages for stats in found["stats"]) < len(
        found["providers"]
    ):
        raise RuntimeError(f"ortlane did not serve every session: {found['stats']}")
    return found


def compare(stock: dict[str, Any], patched: dict[str, Any]) -> dict[str, Any]:
    sides = stock, patched
    pages = [sum(page["seconds"] for page in side["pages"]) for side in sides]
    whole = [seconds + side["start_seconds"] for seconds, side in zip(pages, sides, strict=True)]
    texts = [[page["text"] for page in side["pages"]] for side in sides]
    for label, (before, after) in ("The pages", pages), ("With loading and a first page", whole):
        print(f"{label}: stock {before:.2f} s, patched {after:.2f} s, {before / after:.2f}x")
    same = texts[0] == texts[1] and all(texts[0])
    print("The text is the same." if same else f"The text differs:\n{texts[0]}\n{texts[1]}")
    ratios = {"ratio": pages[0] / pages[1], "ratio_with_start": whole[0] / whole[1]}
    return {"same_text": same, **ratios, "stock": stock, "patched": patched}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cpu", "cuda"], default="cuda")
    add("--pages", type=int, choices=range(1, len(PAGES) + 1), default=len(PAGES))
    add("--timeout", type=float, default=120, help="seconds for each side")
    add("--out", type=Path, help="a JSON file for the times and the text")
    add("--side", choices=["stock", "patched"], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.side:
        found = read_pages(arguments.device, arguments.side == "patched", PAGES[: arguments.pages])
    else:
        # Ours goes first, so that any cache on disk is warm for the rival.
        patched = measure(arguments.device, True, arguments.pages, arguments.timeout)
        found = compare(
            measure(arguments.device, False, arguments.pages, arguments.timeout), patched
        )
    if arguments.out:
        arguments.out.write_text(json.dumps(found, indent=1))
    return 0 if found.get("same_text", True) else 1


if __name__ == "__main__":
    sys.exit(main())
