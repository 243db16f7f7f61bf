import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import ortlane
import pytest
from python_support import HELD, PATIENCE_SECONDS, Blocker, build, fails, free_run, on_cpu

COUNTER = """(float[1, 4] s, int64 trips) => (float[1, 4] t) <float one = {1}, bool go = {1}> {
    t = Loop(trips, go, s) <body = add (int64 i, bool on, float[] a) => (bool more, float[] b) {
        more = Identity(on)
        b = Add(a, one)
    }>
}"""


class Endless:
    """The arguments of a call of `HELD` that never ends, and shows when it has started."""

    def __init__(self):
        self.inputs = {"x": np.ones(1, np.float32), "hold": np.array(1, np.int32)}
        self.into = {"y": np.zeros(1, np.float32)}

    def wait_until_running(self):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.into["y"][0] == 0:
            assert time.monotonic() < deadline
            time.sleep(0.001)


@pytest.fixture
def held():
    with on_cpu(build(HELD), lanes=1) as model:
        yield model
        assert model.run(free_run(3))["z"] == [-3]


def test_a_token_stops_a_loop_that_never_ends(held, caplog):
    call, token = Endless(), ortlane.CancelToken()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(held.run, call.inputs, into=call.into, cancel=token)
        call.wait_until_running()
        assert not token.cancelled
        token.cancel()
        with fails("cancelled"):
            running.result(PATIENCE_SECONDS)
    assert token.cancelled
    assert held.run(free_run(2))["z"] == [-2]
    assert not caplog.records


def test_a_token_stops_what_a_futures_cancel_cannot(held):
    call, token = Endless(), ortlane.CancelToken()
    future = held.submit(call.inputs, into=call.into, cancel=token)
    call.wait_until_running()
    assert not future.cancel()
    token.cancel()
    with fails("cancelled"):
        future.result(PATIENCE_SECONDS)


def test_a_token_fails_only_its_own_waiting_calls(blocker: Blocker):
    token = ortlane.CancelToken()
    ours = blocker.model.submit(free_run(2), cancel=token)
    other = blocker.model.submit(free_run(3), cancel=ortlane.CancelToken())
    threading.Timer(0.05, token.cancel).start()
    with fails("cancelled"):
        blocker.model.run(free_run(4), cancel=token)
    with fails("cancelled"):
        ours.result(PATIENCE_SECONDS)
    blocker.release()
    assert other.result()["z"] == [-3]


def test_a_cancelled_token_fails_later_calls(held):
    token = ortlane.CancelToken()
    assert held.run(free_run(2), cancel=token)["z"] == [-2]
    token.cancel()
    with fails("cancelled"):
        held.run(free_run(2), cancel=token)
    with fails("cancelled"):
        held.submit(free_run(2), cancel=token)
    with fails("cancelled"):
        held.slot().run(cancel=token)
    assert held.stats()["eager_runs"] == 1


def test_a_token_follows_its_parent_but_not_the_reverse():
    parent = ortlane.CancelToken()
    first, second = ortlane.CancelToken(parent), ortlane.CancelToken(parent)
    first.cancel()
    assert (parent.cancelled, second.cancelled) == (False, False)
    parent.cancel()
    assert second.cancelled
    assert ortlane.CancelToken(parent).cancelled


@pytest.mark.parametrize("awaited", [False, True])
def test_cancelling_a_task_stops_its_run_and_spares_its_token(held, awaited):
    call, token = Endless(), ortlane.CancelToken()

    async def awaiting(coroutine):
        return await coroutine

    async def main():
        coroutine = held.run_async(call.inputs, into=call.into, cancel=token)
        task = asyncio.create_task(awaiting(coroutine) if awaited else coroutine)
        await asyncio.to_thread(call.wait_until_running)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert (await held.run_async(free_run(2), cancel=token))["z"] == [-2]

    asyncio.run(main())


def test_a_token_fails_an_awaited_call_without_cancelling_the_task(held):
    call, token = Endless(), ortlane.CancelToken()

    async def main():
        coroutine = held.run_async(call.inputs, into=call.into, cancel=token)
        call.wait_until_running()
        token.cancel()
        await coroutine

    with fails("cancelled"):
        asyncio.run(main())


def test_a_cancelled_step_leaves_the_state_as_it_was():
    with on_cpu(build(COUNTER), state={"s": "t"}) as model:
        sequence, token = model.sequence(), ortlane.CancelToken()
        sequence.run({"trips": np.array(2)})
        threading.Timer(0.05, token.cancel).start()
        with fails("cancelled"):
            model.run_sequences([sequence], {"trips": np.array(2**62)}, cancel=token)
        sequence.run({"trips": np.array(3)})
        assert sequence.state()["s"].tolist() == [[5] * 4]
