"""State that a forked child must not inherit."""

import os
from collections.abc import Callable


class PerProcess[T]:
    """Gives each process a value of its own.

    Workers that shared a connection would read each other's replies, and each would send its parent's queued
    rewards again. The process id is checked because a server written in C may fork without Python's hooks.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values = {os.getpid(): make()}
        self._inherited: list[T] = []  # kept, since finalizers could disturb the parent's connections

    def get(self) -> T:
        process, values = os.getpid(), self._values
        if process not in values:
            # A lock could have been held at the fork. With `setdefault`, racing threads agree without one.
            values.setdefault(process, self._make())
            for ancestor in values.copy().keys() - {process}:  # its id may be used again
                if (inherited := values.pop(ancestor, None)) is not None:
                    self._inherited.append(inherited)
        return values[process]
