"""A submitted request as a coroutine."""

from collections.abc import Coroutine, Generator
from concurrent.futures import Future
from typing import Any

from ._call import Results
from ._core import CancelToken


async def _result_of(future: Future[Results], token: CancelToken) -> Results:
    import asyncio  # Slow to import, and loaded by now.

    try:
        return await asyncio.wrap_future(future)
    except asyncio.CancelledError:
        token.cancel()
        raise


class Awaiting(Coroutine[Any, Any, Results]):
    """Cancels the request with its task, even before that starts, which `async def` cannot."""

    def __init__(self, future: Future[Results], token: CancelToken) -> None:
        self._token = token
        self._coroutine = _result_of(future, token)

    def __await__(self) -> Generator[Any, Any, Results]:
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *exception: Any) -> Any:
        self._token.cancel()
        return self._coroutine.throw(*exception)

    def close(self) -> None:
        self._token.cancel()
        self._coroutine.close()
