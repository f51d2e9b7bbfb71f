"""Running order, for formats that may list a node before those that feed it."""

import graphlib
import heapq
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

_Key = TypeVar("_Key", bound=Hashable)


def in_order(sources: Mapping[_Key, Iterable[_Key]]) -> Iterator[_Key]:
    """The keys, each after its sources, and otherwise as they are listed."""
    keys = list(sources)
    places = {key: place for place, key in enumerate(keys)}
    sorter = graphlib.TopologicalSorter({places[k]: [places[s] for s in sources[k]] for k in keys})
    sorter.prepare()
    ready: list[int] = []
    while sorter.is_active():
        for place in sorter.get_ready():
            heapq.heappush(ready, place)
        place = heapq.heappop(ready)
        yield keys[place]
        sorter.done(place)
