"""Work in threads that Ctrl-C and SIGTERM bring to an orderly stop."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait


@contextlib.contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # SIGINT too: a shell starts background jobs with it ignored.
    numbers = (signal.SIGINT, signal.SIGTERM)
    previous = [signal.signal(number, signal.default_int_handler) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)


def run_stoppably(calls: Sequence[Callable[[], None]], stop: threading.Event) -> None:
    """A signal, or an error in one call, sets `stop` and waits until all have ended."""
    with ThreadPoolExecutor(len(calls)) as pool:
        futures = []
        try:
            futures += [pool.submit(call) for call in calls]
            for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                future.result()
        except BaseException:
            stop.set()
            # A second signal must not cut the saving short. Stations end it within seconds.
            while not all(future.done() for future in futures):
                with contextlib.suppress(KeyboardInterrupt, SystemExit):
                    wait(futures)
            raise
