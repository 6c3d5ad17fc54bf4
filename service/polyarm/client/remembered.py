"""The arms that the service last gave, so that an outage does not change what visitors see."""

import threading
from collections import OrderedDict
from collections.abc import Collection

from pydantic_core import from_json

from polyarm.client.wire import encode
from polyarm.fields import is_placeholder
from polyarm.schemas.replies import Decision, Experiment

VISITORS = 100_000  # a key counts once for each experiment
ARMS = 10_000


class _Recent[Key, Value](OrderedDict[Key, Value]):
    """A mapping that keeps only the entries that were put most recently."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def put(self, key: Key, value: Value) -> None:
        self[key] = value
        self.move_to_end(key)
        if len(self) > self._size:
            self.popitem(last=False)


class RememberedArms:
    """Each visitor's last arm, and each experiment's pinned one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._arms = _Recent[tuple[str, str], str](VISITORS)  # by experiment and key
        self._pins = _Recent[str, str](ARMS)
        # By experiment and arm. They are kept as JSON, since a caller may change the one that it is given.
        self._payloads = _Recent[tuple[str, str], bytes](ARMS)

    def note_decision(
        self, experiment: str, key: str | int | None, eligible: Collection[str] | None, decision: Decision
    ) -> None:
        """A reply does not say if its arm is pinned, so a new decision that was certain counts as a pin."""
        experiment, arm = str(experiment), decision.arm
        is_new_choice = not decision.repeated and (eligible is None or len(eligible) > 1)
        with self._lock:
            self._payloads.put((experiment, arm), encode(decision.payload))
            if key is not None and not is_placeholder(key):
                self._arms.put((experiment, str(key)), arm)
            if is_new_choice and decision.probability == 1:
                self._pins.put(experiment, arm)
            elif pin := self._pins.get(experiment):
                was_drawn = is_new_choice and decision.probability is not None
                if _allows(eligible, pin) and (arm != pin or was_drawn):
                    del self._pins[experiment]

    def note_experiment(self, experiment: Experiment) -> None:
        with self._lock:
            self._pins.pop(experiment.id, None)
            for arm in experiment.arms:
                if not arm.active:
                    self._payloads.pop((experiment.id, arm.name), None)  # so that it is not recalled
                elif arm.name == experiment.pinned_arm:
                    self._pins.put(experiment.id, arm.name)
                    self._payloads.put((experiment.id, arm.name), encode(arm.payload))

    def recall(
        self, experiment: str, key: str | int | None, eligible: Collection[str] | None
    ) -> Decision | None:
        """The key's arm, or else the pinned one, if it is eligible. Like a fallback, it has no id."""
        experiment = str(experiment)
        with self._lock:
            for arm in self._arms.get((experiment, str(key))), self._pins.get(experiment):
                if arm and _allows(eligible, arm) and (payload := self._payloads.get((experiment, arm))):
                    return Decision(None, arm, from_json(payload), probability=None, repeated=False)
        return None

    def forget(self, key: str | int) -> None:
        key = str(key)
        with self._lock:
            for visitor in [visitor for visitor in self._arms if visitor[1] == key]:
                del self._arms[visitor]


def _allows(eligible: Collection[str] | None, arm: str) -> bool:
    return eligible is None or arm in map(str, eligible)
