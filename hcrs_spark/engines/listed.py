"""An engine on one machine, whose driver lists where each value lies."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from hcrs_spark.engines.base import HEAVY, LIGHT, Engine, Partitioned, Stored

type Loader = Callable[[], Any]


class Shelf(Protocol):
    """Keeps values for as long as it lives."""

    @property
    def put(self) -> Callable[[Any], Loader]: ...


@dataclass(frozen=True)
class Listed:
    """The origin of values."""

    loaders: list[list[Loader]]  # by partition
    shelf: Shelf | None = None


class ListingEngine(Engine):
    @abstractmethod
    def run[T](self, values: Partitioned[T]) -> list[list[T]]:
        """By partition."""

    @abstractmethod
    def new_shelf(self) -> Shelf: ...

    def _over(self, loaders: list[list[Loader]], shelf: Shelf | None = None) -> Partitioned[Any]:
        return Partitioned(self, Listed(loaders, shelf), len(loaders))

    def spread[T](self, partitions: Sequence[Sequence[T]]) -> Partitioned[T]:
        return self._over([[partial(_same, value) for value in some] for some in partitions])

    def collect[T](self, values: Partitioned[T], bulky: bool) -> list[T]:
        return [value for some in self.run(values) for value in some]

    def store(self, triples: Partitioned[Any]) -> Stored:
        shelves = [self.new_shelf()]
        put = shelves[0].put
        kept = self.run(triples.each(lambda t: (t[0], {LIGHT: put(t[1]), HEAVY: put(t[2])})))

        def values(parts: Sequence[str]) -> Partitioned[tuple[Any, ...]]:
            loaders: list[list[Loader]] = [
                [partial(_load, [own[p] for p in parts]) for _, own in some] for some in kept
            ]
            return self._over(loaders, shelves[0])

        def free() -> None:
            kept.clear()
            shelves.clear()

        return Stored([[summary for summary, _ in some] for some in kept], values, free)

    def regroup(
        self, pieces: Sequence[Partitioned[Any]], bins: int, partitions: int
    ) -> Partitioned[tuple[int, list[Any]]]:
        shelf, by_bin = self.new_shelf(), defaultdict(list)
        put = shelf.put
        for pairs in pieces:
            for number, loader in pairs.each(lambda pair: (pair[0], put(pair[1]))).collect():
                by_bin[number].append(loader)
        loaders: list[list[Loader]] = [[] for _ in range(partitions)]
        for number in sorted(by_bin):
            loaders[number * partitions // bins].append(partial(_arrive, number, by_bin[number]))
        return self._over(loaders, shelf)


def _same[T](value: T) -> T:
    return value


def _load(loaders: Iterable[Loader]) -> tuple[Any, ...]:
    return tuple(loader() for loader in loaders)


def _arrive(number: int, loaders: Iterable[Loader]) -> tuple[int, list[Any]]:
    return number, list(_load(loaders))
