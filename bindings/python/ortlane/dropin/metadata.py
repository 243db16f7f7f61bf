"""Look-alikes of `NodeArg` and `ModelMetadata`, which only a plain session can make."""

from collections.abc import Callable, Sequence
from typing import Any

from .. import Metadata, Port


class NodeArg:
    """An input or output. `shape` is a new list each time, because callers edit theirs."""

    def __init__(self, port: Port) -> None:
        self.name = port.name
        self.type = port.type
        self._shape = tuple(port.shape or ())

    @property
    def shape(self) -> list[int | str | None]:
        return list(self._shape)

    def __str__(self) -> str:
        return f"NodeArg(name='{self.name}', type='{self.type}', shape={self.shape})"

    __repr__ = __str__


class ModelMetadata:
    """What the model says of itself."""

    def __init__(self, metadata: Metadata) -> None:
        self.producer_name = metadata.producer
        self.graph_name = metadata.graph_name
        self.domain = metadata.domain
        self.description = metadata.description
        self.graph_description = metadata.graph_description
        self.version = metadata.version
        self._custom = metadata.custom

    @property
    def custom_metadata_map(self) -> dict[str, str]:
        return dict(self._custom)


class LazyList(Sequence[Any]):
    """A list that is fetched only if somebody looks into it."""

    def __init__(self, fetch: Callable[[], list[Any]]) -> None:
        self._fetch = fetch

    def __getitem__(self, index: Any) -> Any:
        return self._fetch()[index]

    def __len__(self) -> int:
        return len(self._fetch())
