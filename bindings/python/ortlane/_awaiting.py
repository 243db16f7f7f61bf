"""A submitted request as a coroutine."""

from collections.abc import Coroutine, Generator
from concurrent.futures import Future
from typing import Any

from ._call import Results


async def _result_of(future: Future[Results]) -> Results:
    import asyncio  # Slow to import, and loaded by now.

    return await asyncio.wrap_future(future)


class Awaiting(Coroutine[Any, Any, Results]):
    """Cancels the request with its task, even before that starts, which `async def` cannot."""

    def __init__(self, future: Future[Results]) -> None:
        self._future = future
        self._coroutine = _result_of(future)

    def __await__(self) -> Generator[Any, Any, Results]:
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *exception: Any) -> Any:
        self._future.cancel()
        return self._coroutine.throw(*exception)

    def close(self) -> None:
        self._future.cancel()
        self._coroutine.close()
