"""The service's Prometheus metrics. docs/operations.md lists them.

No label holds users' data, except for experiments' ids when POLYARM_EXPERIMENT_METRICS is set.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)

requests = Counter("polyarm_requests", "Requests answered", ["route", "status"])
latency = Histogram(
    "polyarm_request_seconds", "Time from a request to its answer", ["route"], buckets=LATENCY_BUCKETS
)
batch_size = Histogram(
    "polyarm_batch_size", "Selects and rewards that shared a commit", buckets=(1, 4, 16, 64, 256, 1024, 4096)
)
queue_depth = Gauge("polyarm_queue_depth", "Items that wait for the writer", multiprocess_mode="livesum")
late_rewards = Counter("polyarm_late_rewards", "Rewards that arrived after their window had closed")
fits = Counter("polyarm_fits", "Fits of a context model, by whether they failed", ["outcome"])


@dataclass(frozen=True, eq=False)
class _WithExperiments(Collector):
    """A collector that adds three series for each experiment to the service's own metrics.

    Their values come from the database, so every replica reports the same.
    """

    own: Collector
    traffic: Sequence[tuple[str, int, int, bool]]

    def collect(self) -> Iterator[Metric]:
        yield from self.own.collect()
        families: tuple[CounterMetricFamily | GaugeMetricFamily, ...] = (
            CounterMetricFamily("polyarm_experiment_decisions", "Decisions made", labels=["experiment"]),
            CounterMetricFamily("polyarm_experiment_rewards", "Decisions rewarded", labels=["experiment"]),
            GaugeMetricFamily("polyarm_experiment_pinned", "1 while an arm is pinned", labels=["experiment"]),
        )
        for id, *values in self.traffic:
            for family, value in zip(families, values, strict=True):
                family.add_metric([id], float(value))
        yield from families if self.traffic else ()


def exposition(
    accept: str, traffic: Sequence[tuple[str, int, int, bool]] = (), *, with_totals: bool = True
) -> tuple[bytes, str]:
    """Render all metrics in the format that an Accept header asks for. Returns the body and its media type.

    `traffic` has each experiment's id, its numbers of decisions and of rewarded decisions, and whether it is
    pinned. The totals are all other metrics, which count the traffic of every experiment.
    """
    registry = REGISTRY
    if not with_totals:
        registry = CollectorRegistry()
    elif "PROMETHEUS_MULTIPROC_DIR" in os.environ:  # there are several workers, whose metrics are added up
        registry = CollectorRegistry()
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    encode, media_type = choose_encoder(accept)
    return encode(_WithExperiments(registry, traffic)), media_type
