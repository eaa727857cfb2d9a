"""A load for asyncio."""

from __future__ import annotations

from collections.abc import AsyncIterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from . import _options
from ._data import Data
from ._databases import Db
from ._files import Files
from ._load import composed
from ._records import Report
from ._source import Source

if TYPE_CHECKING:
    from concurrent.futures import Future

    from typing_extensions import Unpack

_POLL_SECONDS = 0.01
_MOST_ITEMS_AHEAD = 1024


class _Bridge:
    """Runs an asynchronous iterable in its event loop, for a thread that wants its items."""

    def __init__(self, items: AsyncIterable[Any]) -> None:
        import asyncio

        self._loop = asyncio.get_running_loop()
        self._queue: asyncio.Queue[Any] = asyncio.Queue(_MOST_ITEMS_AHEAD)
        self._end = object()
        self._task = asyncio.create_task(self._fill(items))
        self._taking: Future[list[Any]] | None = None

    async def _fill(self, items: AsyncIterable[Any]) -> None:
        try:
            async for item in items:
                await self._queue.put(item)
                # Tables are large, so they are not read ahead as rows are.
                if not isinstance(item, tuple | dict | list):
                    await self._queue.join()
        except Exception as failure:
            self._end = failure
        await self._queue.put(self._end)

    async def _take(self) -> list[Any]:
        items = [await self._queue.get()]
        items += [self._queue.get_nowait() for _ in range(self._queue.qsize())]
        for _ in items:
            self._queue.task_done()
        return items

    def items(self) -> Iterator[Any]:
        import asyncio

        while True:
            self._taking = asyncio.run_coroutine_threadsafe(self._take(), self._loop)
            for item in self._taking.result():
                if item is not self._end:
                    yield item
                elif isinstance(item, Exception):
                    raise item
                else:
                    return

    def close(self) -> None:
        self._task.cancel()
        if self._taking:
            self._taking.cancel()


async def load_async(
    data: Files | Data | AsyncIterable[Any] | Source,
    target: str,
    db: Db = None,
    **options: Unpack[_options.LoadOptions],
) -> Report:
    """As `load`, without blocking the event loop. `data` may also be an asynchronous iterable.

    If the task is cancelled, the load is rolled back before CancelledError goes on. A commit that
    is under way finishes, and the error's note then says so. An iterator is read on another thread.
    """
    # Importing it takes longer than all of this package does.
    import asyncio

    _options.refuse_unknown(options, _options.LoadOptions, "load_async")
    bridge = _Bridge(data) if isinstance(data, AsyncIterable) else None
    try:
        ready = await asyncio.to_thread(
            composed, bridge.items() if bridge else data, target, db, options
        )
        run = ready.start()
        try:
            while not run.done:
                await asyncio.sleep(_POLL_SECONDS)
        except asyncio.CancelledError as cancellation:
            run.cancel()
            with suppress(asyncio.CancelledError):
                await asyncio.to_thread(run._abandon, cancellation)
            raise
        return run.wait()
    finally:
        if bridge:
            bridge.close()
