"""Unpacks pinned conda-forge packages into a folder. CMake calls this for what it cannot find.

Usage: fetch_deps.py [--programs] [--platform SUBDIR] FOLDER SPEC...
"""

import argparse
import asyncio
import os
import sys
from pathlib import Path

try:
    import rattler
except ImportError:
    sys.exit(f"Fetching build dependencies needs: {sys.executable} -m pip install py-rattler")

CHANNELS = [os.environ.get("ORTLANE_CONDA_CHANNEL", "conda-forge")]
NOARCH = rattler.Platform("noarch")


async def fetch_programs(folder: Path, specs: list[str], platform: rattler.Platform) -> None:
    """Installs `specs` with all that they need to run."""
    host = [] if platform.is_windows else rattler.VirtualPackage.detect()
    records = await rattler.solve(
        CHANNELS, specs, platforms=[platform, NOARCH], virtual_packages=host
    )
    await rattler.install(records, folder, platform=platform, show_progress=False)


async def fetch_libraries(folder: Path, specs: list[str], platform: rattler.Platform) -> None:
    """Installs exactly `specs`. Their own dependencies are libraries that we never link."""
    found = await rattler.Gateway().query(CHANNELS, [platform, NOARCH], specs, recursive=False)
    records = [record for source in found for record in source]
    chosen = []
    for spec in specs:
        matching = [record for record in records if rattler.MatchSpec(spec).matches(record)]
        if not matching:
            sys.exit(f"conda-forge has no package that matches {spec} for this platform.")
        # The oldest build of a version asks the least of the system's C++ library.
        chosen.append(min(matching, key=lambda record: (record.build_number, str(record.build))))
    await rattler.install(chosen, folder, platform=platform, show_progress=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", action="store_true")
    parser.add_argument("--platform", type=rattler.Platform, default="linux-64")
    parser.add_argument("folder", type=Path)
    parser.add_argument("specs", nargs="+")
    given = parser.parse_args()
    fetch = fetch_programs if given.programs else fetch_libraries
    asyncio.run(fetch(given.folder.resolve(), given.specs, given.platform))
    # rattler's threads sometimes abort an interpreter that is shutting down.
    os._exit(0)
