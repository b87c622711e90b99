"""Runs reloads one at a time, and tells the log and the metrics how each went."""

import logging
import threading
from collections.abc import Callable

from greywatch.errors import GreywatchError
from greywatch_service.metrics import Metrics
from greywatch_service.models import Models

log = logging.getLogger(__name__)


class Reloader:
    """`reload` replaces every model in every worker, or raises and replaces none."""

    def __init__(self, reload: Callable[[], None], models: Models, metrics: Metrics) -> None:
        self._reload, self._models, self._metrics = reload, models, metrics
        self._lock = threading.Lock()

    def attempt(self) -> str | None:
        """What went wrong, if anything."""
        with self._lock:
            try:
                self._reload()
            except GreywatchError as error:
                self._metrics.failed_reloads.inc()
                problem = f"the models were not reloaded, and the old ones still serve: {error}"
                log.error("%s", problem)
                return problem
            self._metrics.reloads.inc()
            loaded = (f"{model.name} {model.fingerprint}" for model in self._models.describe().models)
            log.info("reloaded the models: %s", ", ".join(loaded))
            return None
