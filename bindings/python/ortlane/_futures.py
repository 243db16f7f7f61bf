"""Submitted requests, as the standard library's futures."""

import atexit
import contextlib
import itertools
import math
import os
import selectors
import socket
import threading
import time
from concurrent.futures import Future, InvalidStateError

from . import _core
from ._call import Call, Results
from ._error import Error

# Between waits of this length, Python runs its signal handlers.
_WAIT_SECONDS = 0.02


class RequestFuture(Future[Results]):
    """Settled by whichever comes first: a thread that waits for it, or the courier."""

    def __init__(self, request: _core.Request, call: Call) -> None:
        super().__init__()
        self._pending: tuple[_core.Request, Call] | None = (request, call)
        self._exiting_thread: int | None = None

    def cancel(self) -> bool:
        if (pending := self._pending) and pending[0].cancel():
            return super().cancel()
        return self.cancelled()

    def result(self, timeout: float | None = None) -> Results:
        self._wait(timeout)
        return super().result(0)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._wait(timeout)
        return super().exception(0)

    def _wait(self, timeout: float | None) -> None:
        """On the request itself, which spares a hand-over and works inside a callback."""
        if (pending := self._pending) is None:
            return
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while not pending[0].wait_for(max(0, min(_WAIT_SECONDS, deadline - time.monotonic()))):
            if time.monotonic() >= deadline:
                return
            time.sleep(0)  # Under gevent, other greenlets run here.
        if self._exiting_thread not in (None, threading.get_ident()):
            threading.Event().wait()  # A daemon thread stops here, instead of reporting the drop.
        self._settle(*pending)

    def _settle(self, request: _core.Request, call: Call) -> None:
        if self.done():
            return
        with contextlib.suppress(InvalidStateError):
            try:
                results = call.with_buffers(request.results())
            except Exception as failure:
                # A token's cancellation is an error, so that it cancels no task that awaits it.
                by_token = call.cancel is not None and call.cancel.cancelled
                if isinstance(failure, Error) and failure.code == "cancelled" and not by_token:
                    super().cancel()
                else:
                    # The traceback's frames would keep the request and its model alive.
                    self.set_exception(failure.with_traceback(None))
            else:
                self.set_result(results)

    def _finish(self) -> None:
        """Waits and lets go of the request. Called once."""
        assert self._pending is not None
        try:
            self._wait(None)
        finally:
            self._pending[1].end()
            self._pending = None
            if self.cancelled():
                self.set_running_or_notify_cancel()  # Wakes `concurrent.futures.wait`.


class _Courier:
    """A thread that settles futures and runs their callbacks, so the library's never do."""

    def __init__(self) -> None:
        self.process = os.getpid()
        reading, writing = socket.socketpair()
        self._mailbox = _core.open_mailbox(reading.detach(), writing.detach())
        self._tickets = itertools.count()
        self._futures: dict[int, RequestFuture] = {}
        threading.Thread(target=self._deliver, name="ortlane-futures", daemon=True).start()

    def watch(self, request: _core.Request, future: RequestFuture) -> None:
        ticket = next(self._tickets)
        self._futures[ticket] = future
        request.post_when_done(self._mailbox, ticket)

    def end_requests(self) -> None:
        """Drops the requests that wait, and waits for those that run. No callback is called."""
        futures, self._futures = self._futures, {}
        requests = []
        for future in futures.copy().values():
            future._exiting_thread = threading.get_ident()
            if pending := future._pending:
                requests.append(pending[0])
        for request in requests:
            request.cancel()
        for request in requests:
            while not request.wait_for(_WAIT_SECONDS):
                pass

    def _deliver(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._mailbox, selectors.EVENT_READ)
            while True:
                selector.select()
                if self.process != os.getpid():
                    return  # A greenlet survives a fork, and the mailbox is the parent's.
                for ticket in self._mailbox.take_all():
                    # A callback that raises SystemExit must not strand the other futures.
                    with contextlib.suppress(BaseException):
                        self._futures.pop(ticket)._finish()


_couriers: list[_Courier] = []


def _end_requests() -> None:
    for courier in _couriers:
        if courier.process == os.getpid():
            courier.end_requests()


def end_requests_early_at_exit() -> None:
    """For custom operators, which may be written in Python.

    A worker that enters one crashes the process once Python is shutting down, or once the
    operators' package has run its own `atexit` handler. The last handler to register runs first.
    """
    atexit.unregister(_end_requests)
    atexit.register(_end_requests)


def future_of(request: _core.Request, call: Call) -> Future[Results]:
    future = RequestFuture(request, call)
    courier = _couriers[-1] if _couriers else None
    if courier is None or courier.process != os.getpid():
        try:
            # Threads that race here each start one, which does no harm and needs no lock.
            courier = _Courier()
            _couriers.append(courier)
        except RuntimeError:
            future._finish()  # Python starts no thread once it is shutting down.
            return future
    courier.watch(request, future)
    return future
