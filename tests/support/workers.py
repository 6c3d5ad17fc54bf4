"""A service's worker processes, and the metrics that they add up to."""

from contextlib import contextmanager

import psutil
from prometheus_client.parser import text_string_to_metric_families


def total(http, name, **labels):
    families = text_string_to_metric_families(http.get("/metrics").raise_for_status().text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if sample.labels.items() >= labels.items())


def workers_of(service):
    children = psutil.Process(service.process.pid).children()
    first, second = (child for child in children if "resource_tracker" not in " ".join(child.cmdline()))
    return first, second


@contextmanager
def paused(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()
