"""Runs jobs on a Ray cluster of its own, and kills a worker in each. Usage: ray_jobs.py FOLDER

The folder has model.onnx and x.npy, and gets what came back, for test_ray.py to judge.
"""

import asyncio
import os
import pickle
import signal
import sys
from pathlib import Path

import local_ray
import numpy as np
from ortlane.ray import Predictor

BATCH_ROWS = 16


def die_once(marker):
    """Kills the first process that gets here."""
    try:
        with marker.open("x") as file:
            file.write(str(os.getpid()))
    except FileExistsError:
        return
    os.kill(os.getpid(), signal.SIGKILL)


class Mortal(Predictor):
    def __init__(self, folder):
        super().__init__(folder / "model.onnx", outputs=["y"])
        self.marker = folder / "killed_in_data"

    def __call__(self, batch):
        columns = super().__call__(batch)
        if 10 * BATCH_ROWS in batch["row"]:
            die_once(self.marker)
        facts = {"worker": os.getpid(), "chosen": bool(self.model.report().device_reason)}
        return columns | {name: np.full(len(batch["row"]), fact) for name, fact in facts.items()}


def data_job(folder, x):
    import ray.data

    items = [{"row": row, "x": values} for row, values in enumerate(x)]
    job = ray.data.from_items(items, override_num_blocks=len(x) // BATCH_ROWS).map_batches(
        Mortal,
        fn_constructor_args=[folder],
        batch_size=BATCH_ROWS,
        compute=ray.data.ActorPoolStrategy(size=2),
    )
    return job.take_all()


async def serve_job(folder, x):
    from ortlane.ray.serve import Deployment
    from ray import serve
    from ray.exceptions import RayActorError

    class MortalReplica(Deployment.func_or_class):
        async def run_row(self, row, values):
            results = await self.run({"x": values[None]}, outputs=["y"])
            if row == len(x) // 2:
                die_once(folder / "killed_in_serve")
            return {"row": row, "y": results["y"][0], "worker": os.getpid(), **await self.stats()}

    replicas = Deployment.options(func_or_class=MortalReplica, num_replicas=2)
    serve.start(proxy_location="Disabled")
    app = replicas.bind(folder / "model.onnx", device="cpu", max_batch=8, max_delay=0.5)
    handle = await asyncio.to_thread(serve.run, app, route_prefix=None)

    async def ask(row):
        # Ray Serve fails the requests that a replica had when it died, and leaves this to callers.
        while True:
            try:
                return await handle.run_row.remote(row, x[row])
            except RayActorError:
                await asyncio.sleep(0.05)

    rows = await asyncio.gather(*map(ask, range(len(x))))
    (refusal,) = await asyncio.gather(handle.run.remote({"z": x}), return_exceptions=True)
    return rows, refusal.cause


def main(folder):
    local_ray.isolate()
    x = np.load(folder / "x.npy")
    with local_ray.cluster(cpus=3):
        came = {"data": data_job(folder, x)}
        came["serve"], came["refusal"] = asyncio.run(serve_job(folder, x))
        came["namespace"] = os.readlink("/proc/self/ns/net")
    (folder / "came.pickle").write_bytes(pickle.dumps(came))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
