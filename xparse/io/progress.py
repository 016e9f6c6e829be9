"""Progress bars."""

import sys
from collections.abc import Callable, Iterable, Iterator
from threading import RLock


def track_progress[Item](
    items: Iterable[Item],
    unit: str,
    *,
    total: int | None = None,
    count_units: Callable[[Item], int] | None = None,
) -> Iterator[Item]:
    """Yield `items`, and show on a terminal a transient bar of the `unit`s done, out of `total`.

    An item is one unit, unless `count_units` is given.
    """
    if not sys.stderr.isatty():
        yield from items
        return
    from tqdm import tqdm

    tqdm.set_lock(RLock())  # its default lock starts a process, and needs shared memory
    with tqdm(unit=f" {unit}s", unit_scale=bool(count_units), total=total, leave=False) as bar:
        for item in items:
            yield item
            bar.update(count_units(item) if count_units else 1)
