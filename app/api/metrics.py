"""Prometheus metrics. No label holds anything that a client chose, so their number is bounded."""

import shutil
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from app.embed.scheduler import Priority
from app.service import Service
from index import catalog, jobs

_SECONDS = (0.002, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, 300)


class Metrics(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service
        self._registry = registry = CollectorRegistry()
        self._requests = Counter(
            "crossfind_requests", "Requests answered.", ["method", "route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "crossfind_request_seconds", "Time to answer.", ["route"], buckets=_SECONDS, registry=registry
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method, route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        scheduler, store = self._service.model.scheduler, self._service.store
        yield GaugeMetricFamily(
            "crossfind_ready", "Whether the model works.", bool(scheduler and not scheduler.fault)
        )
        if scheduler:
            yield CounterMetricFamily("crossfind_tokens", "Tokens embedded.", scheduler.tokens_embedded)
            yield CounterMetricFamily(
                "crossfind_device_seconds", "Time in batches, over all lanes.", scheduler.device_seconds
            )
            depths = scheduler.queue_depths()
            queue = GaugeMetricFamily(
                "crossfind_queue_depth", "Inputs waiting for the model.", labels=["priority"]
            )
            for priority in Priority:
                queue.add_metric([priority.name.lower()], depths[priority])
            yield queue
        with store.database.read() as db:
            collections, active = catalog.every(db), jobs.open_jobs(db)
        yield GaugeMetricFamily("crossfind_collections", "Collections.", len(collections))
        yield GaugeMetricFamily(
            "crossfind_items", "Items in all collections.", sum(c.item_count for c in collections)
        )
        yield GaugeMetricFamily(
            "crossfind_parts", "Vectors in all collections.", sum(c.vector_count for c in collections)
        )
        yield GaugeMetricFamily("crossfind_jobs_active", "Jobs queued or running.", len(active))
        sizes = store.graphs.memory_by_dimensions()
        graphs = GaugeMetricFamily(
            "crossfind_index_bytes", "Memory of the loaded graphs.", labels=["dimensions"]
        )
        for dimensions, size in sizes.items():
            graphs.add_metric([str(dimensions)], size)
        yield graphs
        yield GaugeMetricFamily(
            "crossfind_database_bytes", "Size of the database.", store.database.path.stat().st_size
        )
        yield GaugeMetricFamily(
            "crossfind_disk_free_bytes", "Room in the data folder.", shutil.disk_usage(store.folder).free
        )
