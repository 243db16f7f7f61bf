"""A Ray cluster that can reach nothing but itself, and that ends with the script that started it.

Ray asks cloud metadata addresses at start-up, even with its usage reports off. So the script runs
in a network namespace that has only loopback. It is also the first process of a namespace of
processes, all of which the kernel kills when it ends.
"""

import contextlib
import fcntl
import os
import shutil
import site
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator

NO_NAMESPACE = 77  # The exit status of a script that could not have one.

_REQUEST = "16sH22x"  # Linux's struct ifreq, with the flags.
_GET_FLAGS, _SET_FLAGS, _UP = 0x8913, 0x8914, 1


def _flags(request: int, interface: str, flags: int = 0) -> int:
    with socket.socket() as handle:
        answer = fcntl.ioctl(handle, request, struct.pack(_REQUEST, interface.encode(), flags))
    return int(struct.unpack(_REQUEST, answer)[1])


def _is_isolated() -> bool:
    others = (name for _, name in socket.if_nameindex() if name != "lo")
    return os.getpid() == 1 and not any(_flags(_GET_FLAGS, name) & _UP for name in others)


def isolate() -> None:
    """Starts this script afresh inside the namespaces, and returns only there."""
    if _is_isolated():
        _flags(_SET_FLAGS, "lo", _flags(_GET_FLAGS, "lo") | _UP)
        return
    unshare = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.geteuid() != 0:
        unshare.append("--map-root-user")
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], check=False).returncode:
        print("Ray is not started, because unshare cannot make its namespaces.", file=sys.stderr)
        sys.exit(NO_NAMESPACE)
    os.execvp("unshare", [*unshare, sys.executable, *sys.argv])


@contextlib.contextmanager
def cluster(cpus: int) -> Iterator[None]:
    """One node, which claims `cpus` whatever the machine has. Call `isolate` first."""
    if not _is_isolated():
        raise RuntimeError("Ray may start only after isolate().")
    # Not under TMPDIR, which may be too long for the path of a socket.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        os.environ.update(
            HOME=folder,  # Ray may leave a token there.
            PYTHONUSERBASE=site.getuserbase(),
            RAY_TMPDIR=folder,
            RAY_USAGE_STATS_ENABLED="0",
            RAY_DATA_DISABLE_PROGRESS_BARS="1",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # On Linux too: the node's address is loopback.
        )
        import ray
        from ray.cluster_utils import Cluster

        node = {
            "num_cpus": cpus,
            "num_gpus": 0,
            "object_store_memory": 512 << 20,
            "include_dashboard": False,
            # Ray gives up if its agent is slow to start, and these would compete with it.
            "no_monitor": True,
            "include_log_monitor": False,
        }
        nodes = Cluster(initialize_head=True, head_node_args=node)
        try:
            ray.init(address=nodes.address, logging_level="error")
            yield
        finally:
            ray.shutdown()
            nodes.shutdown()
