"""Running an iterator ahead of its consumer, so that decoding overlaps with the model."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


def prefetch(items: Iterator[Item], depth: int) -> Generator[Item, None, None]:
    """Yield the items, none of which may be None, from a thread that stays at most `depth` ahead."""
    worker = ThreadPoolExecutor(1, "surgformer-decode")
    try:
        ahead = deque(worker.submit(next, items, None) for _ in range(depth))
        while (item := ahead.popleft().result()) is not None:
            ahead.append(worker.submit(next, items, None))
            yield item
    finally:
        worker.shutdown(cancel_futures=True)
