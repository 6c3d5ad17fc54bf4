"""What Prometheus is told. No label holds users' data, so the number of series is fixed."""

import os

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.exposition import choose_encoder
from prometheus_client.multiprocess import MultiProcessCollector

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)

requests = Counter("polyarm_requests", "Requests answered", ["route", "status"])
latency = Histogram(
    "polyarm_request_seconds", "Time from a request to its answer", ["route"], buckets=SECONDS
)
batch_size = Histogram(
    "polyarm_batch_size", "Selects and rewards that shared a commit", buckets=(1, 4, 16, 64, 256, 1024, 4096)
)
queue_depth = Gauge("polyarm_queue_depth", "Items that wait for the writer", multiprocess_mode="livesum")
late_rewards = Counter("polyarm_late_rewards", "Rewards that arrived after their window had closed")


def exposition(accept: str) -> tuple[bytes, str]:
    """The text and its media type."""
    registry = REGISTRY
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        registry = CollectorRegistry()
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    encode, media_type = choose_encoder(accept)
    return encode(registry), media_type
