"""Starts the `ortlane` command, which is a program of its own inside the package."""

import os
import signal
import subprocess
import sys
from typing import NoReturn

from ._packages import package_folders
from ._system import PROGRAMS, library_file


def main() -> NoReturn:
    """Hands over to the command, pointed at this environment's packages."""
    # An environment need not be the activated one when its script is started by path.
    environment = {**os.environ, "VIRTUAL_ENV": sys.prefix}
    for folder in package_folders():
        libraries = folder / "onnxruntime" / "capi"
        has_runtime = any(libraries.glob(library_file("onnxruntime") + "*"))
        if has_runtime and not environment.get("ORTLANE_RUNTIME"):
            environment["ORTLANE_RUNTIME"] = str(libraries)
    program = PROGRAMS / "ortlane"
    try:
        if sys.platform == "win32":
            # Windows cannot replace a process. The command gets Ctrl-C too, and acts on it.
            signal.signal(signal.SIGINT, lambda *_: None)
            sys.exit(subprocess.call([f"{program}.exe", *sys.argv[1:]], env=environment))
        # Python ignores these, and the command would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execve(program, ["ortlane", *sys.argv[1:]], environment)
    except OSError as failure:
        sys.exit(f"{program} cannot be started: {failure.strerror}.")


if __name__ == "__main__":
    main()
