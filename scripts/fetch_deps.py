"""Unpacks pinned conda-forge packages into a folder. CMake calls this for what it cannot find.

Usage: fetch_deps.py [--programs] FOLDER SPEC...
"""

import asyncio
import os
import sys
from pathlib import Path

try:
    import rattler
except ImportError:
    sys.exit(f"Fetching build dependencies needs: {sys.executable} -m pip install py-rattler")

CHANNELS = [os.environ.get("ORTLANE_CONDA_CHANNEL", "conda-forge")]
PLATFORMS = [rattler.Platform("linux-64"), rattler.Platform("noarch")]


async def fetch_programs(folder: Path, specs: list[str]) -> None:
    """Installs `specs` with all that they need to run."""
    host = rattler.VirtualPackage.detect()
    records = await rattler.solve(CHANNELS, specs, platforms=PLATFORMS, virtual_packages=host)
    await rattler.install(records, folder, show_progress=False)


async def fetch_libraries(folder: Path, specs: list[str]) -> None:
    """Installs exactly `specs`. Their own dependencies are libraries that we never link."""
    found = await rattler.Gateway().query(CHANNELS, PLATFORMS, specs, recursive=False)
    records = [record for source in found for record in source]
    chosen = []
    for spec in specs:
        matching = [record for record in records if rattler.MatchSpec(spec).matches(record)]
        if not matching:
            sys.exit(f"conda-forge has no package that matches {spec} for this platform.")
        # The oldest build of a version asks the least of the system's C++ library.
        chosen.append(min(matching, key=lambda record: (record.build_number, str(record.build))))
    await rattler.install(chosen, folder, show_progress=False)


if __name__ == "__main__":
    fetch = fetch_programs if "--programs" in sys.argv else fetch_libraries
    folder, *specs = (word for word in sys.argv[1:] if word != "--programs")
    asyncio.run(fetch(Path(folder).resolve(), specs))
    # rattler's threads sometimes abort an interpreter that is shutting down.
    os._exit(0)
