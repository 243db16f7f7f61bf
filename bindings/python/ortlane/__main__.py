"""Starts the `ortlane` command, which is a program of its own inside the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from ._packages import package_folders


def main() -> NoReturn:
    """Replaces this process with the command, pointed at this environment's packages."""
    # An environment need not be the activated one when its script is started by path.
    environment = {**os.environ, "VIRTUAL_ENV": sys.prefix}
    for folder in package_folders():
        libraries = folder / "onnxruntime" / "capi"
        if not environment.get("ORTLANE_RUNTIME") and any(libraries.glob("libonnxruntime.so*")):
            environment["ORTLANE_RUNTIME"] = str(libraries)
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = Path(__file__).parent / "bin" / "ortlane"
    try:
        os.execve(program, ["ortlane", *sys.argv[1:]], environment)
    except OSError as failure:
        sys.exit(f"{program} cannot be started: {failure.strerror}.")


if __name__ == "__main__":
    main()
