"""Unpacks pinned conda-forge packages into a folder. CMake calls this for what it cannot find.

Usage: fetch_deps.py FOLDER SPEC...
"""

import asyncio
import os
import sys
from pathlib import Path

try:
    import rattler
except ImportError:
    sys.exit(f"Fetching build dependencies needs: {sys.executable} -m pip install py-rattler")


async def fetch(folder: Path, specs: list[str]) -> None:
    """Installs exactly `specs`. Their own dependencies are libraries that we never link."""
    found = await rattler.Gateway().query(
        [os.environ.get("ORTLANE_CONDA_CHANNEL", "conda-forge")],
        ["linux-64", "noarch"],
        specs,
        recursive=False,
    )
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
    asyncio.run(fetch(Path(sys.argv[1]).resolve(), sys.argv[2:]))
    # rattler's threads sometimes abort an interpreter that is shutting down.
    os._exit(0)
