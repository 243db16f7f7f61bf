import asyncio
import concurrent.futures as futures
import gc
import sys
import threading
import weakref
from typing import Any

import numpy as np
import ortlane
import pytest
from python_support import (
    AFFINE,
    PATIENCE_SECONDS,
    Blocker,
    assert_affine,
    build,
    fails,
    free_run,
    on_cpu,
    rows,
)


def test_submit_reads_its_inputs_before_it_returns(blocker: Blocker) -> None:
    inputs = free_run(2)
    first = blocker.model.submit(inputs)
    inputs["x"][0] = 3
    second = blocker.model.submit(inputs)
    inputs["x"][0] = 4
    blocker.release()
    assert [first.result()["z"], second.result()["z"]] == [-2, -3]


def test_futures_work_with_the_standard_library(random: np.random.Generator) -> None:
    model = on_cpu(build(AFFINE))
    inputs = {model.submit({"x": x}): x for x in (rows(random) for _ in range(50))}
    del model  # Its requests finish without it.
    for future in futures.as_completed(inputs, PATIENCE_SECONDS):
        assert isinstance(future, futures.Future)
        assert_affine(future.result(), inputs[future])


def test_only_a_request_that_has_not_started_is_cancelled(blocker: Blocker) -> None:
    waiting = blocker.model.submit(free_run(2))
    assert waiting.cancel() and waiting.cancelled() and waiting.cancel()
    assert futures.wait([waiting], PATIENCE_SECONDS).done == {waiting}
    with pytest.raises(futures.CancelledError):
        waiting.result()
    assert not blocker.future.cancel()
    blocker.release()
    assert blocker.future.result()["z"] == [-1]
    assert not blocker.future.cancel()
    assert blocker.model.stats()["eager_runs"] == 1


def test_a_wait_that_times_out_leaves_the_request_running(blocker: Blocker) -> None:
    for wait in (blocker.future.result, blocker.future.exception):
        with pytest.raises(futures.TimeoutError):
            wait(0.01)
    blocker.release()
    assert blocker.future.exception() is None


def test_a_failure_reaches_its_own_future() -> None:
    model = on_cpu(build("(float[n] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }"))
    bad, good = (model.submit({"x": [4, 5], "i": [index]}) for index in (9, 1))
    assert isinstance(bad.exception(), ortlane.Error)
    assert good.result()["y"] == [5]


def test_a_full_queue_fails_or_times_out(blocker: Blocker) -> None:
    late = blocker.model.submit(free_run(2), timeout=0)
    blocker.model.submit(free_run(3))
    with fails("queue_full"):
        blocker.model.submit(free_run(4), when_full="fail")
    with fails("timeout"):
        blocker.model.submit(free_run(5), timeout=0.01)
    blocker.release()
    with fails("timeout"):
        late.result()


def test_close_fails_waiting_requests_and_finishes_running_ones(blocker: Blocker) -> None:
    waiting = blocker.model.submit(free_run(2))
    waiting.add_done_callback(lambda _: blocker.release())  # Needs the GIL while `close` waits.
    blocker.model.close()
    with fails("closed"):
        waiting.result()
    assert blocker.future.result()["z"] == [-1]


def test_a_callback_may_use_and_close_the_model(blocker: Blocker) -> None:
    answer: futures.Future[Any] = futures.Future()

    def continue_from(_: object) -> None:
        result = blocker.model.submit(free_run(2)).result()
        blocker.model.close()
        answer.set_result(result["z"])

    blocker.future.add_done_callback(continue_from)
    blocker.release()
    assert answer.result(PATIENCE_SECONDS) == [-2]


def test_a_callback_that_exits_strands_no_other_future(blocker: Blocker) -> None:
    blocker.future.add_done_callback(lambda _: sys.exit())
    called = threading.Event()
    blocker.model.submit(free_run(2)).add_done_callback(lambda _: called.set())
    blocker.release()
    assert called.wait(PATIENCE_SECONDS)


def test_a_buffer_lives_as_long_as_its_request(blocker: Blocker) -> None:
    buffer, freed = np.zeros(1, "f"), threading.Event()
    weakref.finalize(buffer, freed.set)
    blocker.model.submit(free_run(2), into={"y": buffer})
    del buffer
    gc.collect()
    assert not freed.is_set()
    blocker.release()
    for _ in range(PATIENCE_SECONDS * 100):
        blocker.model.stats()  # Any call lets go of what finished requests held.
        if freed.wait(0.01):
            break
    assert freed.is_set()


def test_run_async_copies_at_once_and_awaits_room(blocker: Blocker) -> None:
    async def main() -> list[float]:
        inputs, calls = free_run(0), []
        for value in range(10):
            inputs["x"][0] = value
            calls.append(blocker.model.run_async(inputs))
        # Only a loop that still turns gets to this.
        asyncio.get_running_loop().call_later(0.01, blocker.release)
        return [result["z"][0] for result in await asyncio.gather(*calls)]

    assert asyncio.run(main()) == [-value for value in range(10)]
    assert blocker.model.stats()["failed_requests"] == 0


def test_run_async_sheds_load_when_told_to() -> None:
    async def main(model: ortlane.Model) -> None:
        await model.run_async(free_run(2))

    with Blocker(max_queue=1, when_full="fail") as blocker, fails("queue_full"):
        asyncio.run(main(blocker.model))


@pytest.mark.parametrize("started", [False, True])
def test_cancelling_a_task_cancels_its_request(blocker: Blocker, started: bool) -> None:
    async def main() -> None:
        task = asyncio.create_task(blocker.model.run_async(free_run(2)))
        if started:
            await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        blocker.release()
        assert (await blocker.model.run_async(free_run(3)))["z"] == [-3]

    asyncio.run(main())
    assert blocker.model.stats()["eager_runs"] == 2
