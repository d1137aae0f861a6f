"""Prometheus metrics. No label holds a value that a client chose, so the number of time series is bounded."""

import shutil
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from app.api.problems import KINDS, Problems
from app.ingest.progress import Progress
from app.models.embedder.scheduler import Priority
from app.service import Service
from index.queue import jobs, work_queue
from index.records import catalog, folders, watched_files

_SECONDS = (0.002, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, 300)


class Metrics(Collector):
    def __init__(self, service: Service, progress: Progress, problems: Problems) -> None:
        self._service, self._progress, self._problems = service, progress, problems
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
            waiting = GaugeMetricFamily(
                "crossfind_queue_depth", "Inputs waiting for the model.", labels=["priority"]
            )
            for priority in Priority:
                waiting.add_metric([priority.name.lower()], depths[priority])
            yield waiting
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
        yield from self._unfinished_work()
        yield from self._problem_gauges()

    def _unfinished_work(self) -> Iterator[Metric]:
        with self._service.store.database.read() as db:
            outlook, collections = self._progress.at(db), catalog.every(db)
            pending = [outlook.with_annotation(each) for each in collections]
            failed = sum(len(work_queue.unfinished_items(db, each.key, failed=True)) for each in collections)
            failed += sum(
                watched_files.counts(db, each.key)[watched_files.State.UNREADABLE]
                for each in folders.every(db)
            )
        yield GaugeMetricFamily(
            "crossfind_failed_files", "Files and items that could not be read or embedded.", failed
        )
        backlog = GaugeMetricFamily(
            "crossfind_backlog", "Items left to read, and parts left to embed or annotate.", labels=["stage"]
        )
        for stage in ("read", "embed", "annotate"):
            backlog.add_metric([stage], sum(getattr(each, stage) for each in pending))
        yield backlog

    def _problem_gauges(self) -> Iterator[Metric]:
        kinds, backup = [problem.kind for problem in self._problems.every()], self._problems.backup
        yield GaugeMetricFamily(
            "crossfind_absent_folders",
            "Watched folders that are unavailable.",
            kinds.count("folder_unavailable"),
        )
        problems = GaugeMetricFamily(
            "crossfind_problems", "The problems that /health lists.", labels=["kind"]
        )
        for kind in KINDS:
            problems.add_metric([kind], kinds.count(kind))
        yield problems
        if backup and backup.newest:
            yield GaugeMetricFamily(
                "crossfind_last_backup_timestamp_seconds",
                "When the newest nightly backup began.",
                backup.newest.timestamp(),
            )
