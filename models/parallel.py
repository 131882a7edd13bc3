"""Independent calls, made at the same time."""

import threading
from collections.abc import Callable, Iterable
from contextvars import copy_context

import dspy
from tqdm import tqdm


def parallel_map[T, R](function: Callable[[T], R], items: Iterable[T], description: str = "") -> list[R]:
    """Apply `function` to `items` in DSPy's `num_threads` threads, under the caller's DSPy settings.

    After an error, calls in flight finish (they are paid for) and no more start. The threads are daemons, unlike
    an executor's, so Ctrl-C waits for none. A `description` brings a progress bar on a terminal.
    """
    work = list(items)
    results: dict[int, R] = {}
    errors: list[BaseException] = []
    queue = iter(enumerate(work))

    def drain() -> None:
        try:
            for index, item in queue:
                if errors:
                    return
                results[index] = function(item)
                bar.update()
        except BaseException as error:
            errors.append(error)

    with tqdm(total=len(work), desc=description, disable=None if description else True, leave=False, delay=1) as bar:
        count = min(dspy.settings.num_threads or 1, len(work))
        if count <= 1:
            drain()
        else:
            threads = [threading.Thread(target=copy_context().run, args=(drain,), daemon=True) for _ in range(count)]
            try:
                for thread in threads:
                    thread.start()
                for thread in threads:
                    thread.join()
            except KeyboardInterrupt as interrupt:
                errors.insert(0, interrupt)
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(work))]
