"""Brings a long log in line with its exclusions, after one has been added or undone.

The log is read beside the service, and only the decisions that must change are written. Each changes together
with the figures, so a sweep that is cut off can simply go on.
"""

from functools import partial

from polyarm.counting.exclusions import Sweep
from polyarm.counting.state import ExperimentState
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.experiments.coverage import out_of_line
from polyarm.scheduling.job import Job, Run
from polyarm.serving import excluding
from polyarm.serving.scanner import Scanner
from polyarm.storage.jobs import AT_ONCE, Schedule

DECISIONS_PER_STEP = 50_000


def _when(state: ExperimentState) -> Schedule | None:
    return AT_ONCE if state.sweep else None


async def _run(scanner: Scanner, run: Run) -> Schedule | None:
    return await run.repeat(partial(_sweep_some, scanner, run))


async def _sweep_some(scanner: Scanner, run: Run) -> Schedule | None:
    state = await run.read(lambda _, state: state)
    if (sweep := state.sweep) is None:
        return None
    end = min(sweep.through + DECISIONS_PER_STEP, sweep.last)
    numbers = range(sweep.through + 1, end + 1)
    left = await scanner.run(partial(out_of_line, serial=run.serial, rules=state.exclusions, numbers=numbers))
    while left:
        left = await run.write(partial(_refresh_some, left))
    return await run.write(partial(_note_progress, sweep, end))


def _refresh_some(numbers: list[int], unit: UnitOfWork, chunk: int) -> list[int]:
    """Returns the numbers that are left."""
    excluding.refresh(unit, numbers[:chunk])
    return numbers[chunk:]


def _note_progress(seen: Sweep, number: int, unit: UnitOfWork, _: int) -> Schedule | None:
    if (sweep := unit.state.sweep) == seen:  # otherwise another edit has started it again
        excluding.sweep_to(unit, sweep, number)
    return _when(unit.state)


def job(scanner: Scanner) -> Job:
    return Job("sweep", partial(_run, scanner), _when, side_by_side=1)
