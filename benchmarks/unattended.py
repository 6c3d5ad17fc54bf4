"""What the benchmarks on random worlds share: the policies, the paces of traffic, and running many seeds."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from benchmarks.simulated import finish

POLICIES = {
    "ε 0.1": {"name": "epsilon_greedy"},
    "med": {"name": "med"},
    "prove": {"name": "med", "prove": True},
}
PACES = [(300, 300), (100_000, 20)]  # visitors an hour, and a click's mean delay in seconds; seeds take turns


class OverSeeds:
    """Calls a function with each seed, on all cores. A run that two parts share is played once."""

    def __init__(self, pool, seeds):
        self._pool, self.seeds, self._results = pool, seeds, {}

    def __call__(self, function, *arguments):
        if (key := repr((function, arguments))) not in self._results:
            self._results[key] = list(self._pool.map(partial(function, *arguments), self.seeds))
        return self._results[key]


def run_parts(parts, description):
    """Run the parts that the command line names. Each takes an `OverSeeds`, and returns its targets."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", choices=parts, nargs="+")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=2000)
    options = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        over_seeds = OverSeeds(pool, range(options.first_seed, options.first_seed + options.runs))
        finish([target for part in options.parts for target in parts[part](over_seeds)])
