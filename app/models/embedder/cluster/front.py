"""The cluster as one Embedder. Inputs are prepared here, and their batches run on the replicas."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import ray
from ray import serve
from ray.exceptions import RayError

from app.models.embedder.cluster.replica import CARD, Load, OpenEngine, Replica
from app.models.embedder.interface import Lane, Prepared
from app.models.embedder.options import ModelOptions
from index.errors import CrossfindError, DeviceFault, InvalidInput, SetupError
from index.vectors import Floats

log = logging.getLogger(__name__)

_APPLICATION = "crossfind"
_PATIENCE_SECONDS = 300  # For a batch, its retries included.
_RECOGNITION_PATIENCE_SECONDS = 1800  # A replica may first have to download the speech model.
_WAITING_AT_EACH = 2  # Extra batches queued at each replica, so that it does not idle between two batches.


def _connect(options: ModelOptions, on_cards: bool) -> None:
    settings: dict[str, Any] = {"logging_level": "ERROR", "log_to_driver": False}
    if options.ray_address == "local":
        settings |= {
            "include_dashboard": False,
            "num_cpus": options.threads,
            "object_store_memory": 256 << 20,
        }
        settings["resources"] = {CARD: options.replicas or 1} if on_cards else {}
    try:
        ray.init(options.ray_address, **settings)
    except Exception as error:
        raise SetupError(
            f"Cannot reach Ray at {options.ray_address} ({error}). Check --ray-address."
        ) from error


def _placement(wanted: int | None, on_cards: bool) -> tuple[int, dict[str, Any]]:
    """How many replicas, and what each reserves."""
    if on_cards:
        cards = int(ray.cluster_resources().get(CARD, 0))
        if cards < (wanted or 1):
            raise SetupError(
                f"The cluster has {cards} cards. Start each node with --resources='{{\"{CARD}\": N}}'."
            )
        return wanted or cards, {"num_cpus": 0, "resources": {CARD: 1}}
    cores = [
        node["Resources"]["CPU"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")
    ]
    if not cores:
        raise SetupError("No node of the cluster has a CPU to offer. Start one with `ray start`.")
    replicas = wanted or len(cores)
    share = min(cores) / math.ceil(replicas / len(cores))
    return replicas, {"num_cpus": math.floor(share) or math.floor(100 * share) / 100}


def _answer(send: Callable[[], Any], lane: Lane, patience_seconds: float) -> Any:
    """Sends work to a replica, and again to another if that one dies. A repeat is harmless, as replicas store nothing."""
    deadline = time.monotonic() + patience_seconds
    while (left := deadline - time.monotonic()) > 0:
        lane.check()
        response = send()
        try:
            lane.check(interrupt=response.cancel)
            return response.result(timeout_s=left)
        except (RayError, TimeoutError, serve.exceptions.RayServeException) as error:
            lane.check()
            log.warning("A replica failed (%s). Its work goes to another.", type(error).__name__)
            time.sleep(0.2)
        finally:
            # If the work was abandoned, this raises Abandoned in place of whatever the cancelled call raised.
            lane.check()
    raise TimeoutError(f"No replica answered within {patience_seconds} s. Check `ray status`.")


class ClusterEmbedder:
    def __init__(self, load: Load, options: ModelOptions) -> None:
        self._is_local = options.ray_address == "local"
        on_cards = options.assets is not None and options.device != "cpu"
        self._handle: Any = None
        _connect(options, on_cards)
        try:
            self.replicas, reserved = _placement(options.replicas, on_cards)
            own = replace(
                options,
                ray_address=None,
                replicas=None,
                device="axcl" if on_cards else options.device,
                threads=max(1, int(reserved["num_cpus"])),
            )
            deployment = serve.deployment(
                Replica,
                num_replicas=self.replicas,
                ray_actor_options=reserved,
                max_ongoing_requests=1000,  # High, so that Ray never queues a query behind bulk batches.
                logging_config={"enable_access_log": False},
            )
            serve.start(proxy_location="Disabled")
            application = deployment.bind(load, own, options.cache == ModelOptions().cache)
            self._handle = serve.run(application, name=_APPLICATION, route_prefix=None)
            described = self._handle.describe.remote().result()
            if isinstance(described, CrossfindError):
                raise described
        except BaseException:
            self.close()
            raise
        self.info, self.preparer, self._status, _, self.batch_tokens = described
        self.bulk_workers = self.replicas * (described[3] + _WAITING_AT_EACH)
        log.info("Using %d replicas on Ray", self.replicas)

    def embed(self, batch: Sequence[Prepared], lane: Lane) -> Floats:
        send = partial(self._handle.embed.remote, list(batch), lane.urgent)
        try:
            outcome: Floats | CrossfindError = _answer(send, lane, _PATIENCE_SECONDS)
        except TimeoutError as error:
            raise DeviceFault(str(error)) from None
        if isinstance(outcome, CrossfindError):
            raise outcome if isinstance(outcome, InvalidInput) else DeviceFault(outcome.message)
        return outcome

    def recognise(
        self, name: str, open_engine: OpenEngine, method: str, arguments: Sequence[object], lane: Lane
    ) -> Any:
        """Calls a method of a replica's OCR or speech engine, and raises what that method raised."""
        send = partial(self._handle.recognise.remote, name, open_engine, method, arguments)
        try:
            outcome = _answer(send, lane, _RECOGNITION_PATIENCE_SECONDS)
        except TimeoutError as error:
            raise SetupError(str(error)) from None  # This pauses the work, and blames no file.
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def status(self) -> dict[str, Any]:
        return dict(self._status, replicas=self.replicas)

    def close(self) -> None:
        if self._handle is not None and not self._is_local:
            with suppress(Exception):  # The cluster may have gone first.
                serve.delete(_APPLICATION)
        ray.shutdown()
