"""The bundles a service has loaded."""

from collections.abc import Collection

from pydantic import BaseModel

from greywatch import kdd99, live
from greywatch.bundle import shipped
from greywatch.detector import Detector
from greywatch.errors import GreywatchError
from greywatch.incidents import Policy
from greywatch_service.batching import Batcher
from greywatch_service.metrics import Metrics, ModelMetrics
from greywatch_service.refusals import Reason, Refusal
from greywatch_service.settings import Settings


class ModelInfo(BaseModel):
    name: str
    default: bool
    kind: str
    size: str | None  # of a VGG16
    fingerprint: str  # changes when the weights do
    device: str
    runtime: str
    schema_name: str
    classes: list[str]
    normal_class: str
    fields: list[str]
    meanings: dict[str, str]  # of those fields


class ModelList(BaseModel):
    """`fields` are the ones a record must have."""

    models: list[ModelInfo]


def bundles_named(settings: Settings) -> Collection[str]:
    """The first is the default."""
    models = settings.models or sorted(shipped(), key=lambda name: name != kdd99.SCHEMA.name)
    if not models:
        raise GreywatchError(
            "this installation has no model; name a bundle folder with --model, or reinstall"
        )
    return models


def load_detectors(settings: Settings) -> list[Detector]:
    threads = 1 if settings.workers > 1 else None
    detectors = [Detector.load(model, settings.device, threads=threads) for model in bundles_named(settings)]
    names = [detector.name for detector in detectors]
    for name in names:
        if names.count(name) > 1:
            raise GreywatchError(f'two models are named "{name}"; a bundle goes by the name of its folder')
    return detectors


class ServedModel:
    def __init__(self, detector: Detector, metrics: ModelMetrics) -> None:
        self.detector = detector
        self.metrics = metrics
        self.batcher = Batcher(detector, self.metrics.batch_size.observe)


class Models:
    def __init__(self, detectors: list[Detector], policy: Policy, metrics: Metrics) -> None:
        self._policy, self._metrics = policy, metrics
        self._by_name: dict[str, ServedModel] = {}
        self.replace(detectors)

    def replace(self, detectors: list[Detector]) -> None:
        """From any thread. A request keeps the model it began with, which is freed after the last of them."""
        self._policy.check_classes(_attacks(detectors))
        served = {}
        for detector in detectors:
            old = self._by_name.get(detector.name)
            unchanged = old and old.detector.manifest == detector.manifest  # it keeps its drift reading
            metrics = old.metrics if old and unchanged else ModelMetrics(self._metrics, detector)
            served[detector.name] = ServedModel(detector, metrics)
        self._by_name, self.default = served, served[detectors[0].name]
        self._metrics.serving = [model.metrics for model in served.values()]

    def detectors(self) -> list[Detector]:
        return [model.detector for model in self._by_name.values()]

    def attacks(self) -> list[str]:
        return _attacks(self.detectors())

    def for_columns(self, names: Collection[str]) -> ServedModel:
        """The model for an Arrow stream that asks for none: a sensor's goes to the first `live` one."""
        if "flow_id" in names:
            for model in self._by_name.values():
                manifest = model.detector.manifest
                if manifest.schema.name == live.SCHEMA.name and set(manifest.mask).issubset(names):
                    return model
        return self.default

    def named(self, name: str) -> ServedModel:
        if name not in self._by_name:
            raise Refusal(
                Reason.unknown_model, f'no model "{name[:100]}"; there is {", ".join(self._by_name)}'
            )
        return self._by_name[name]

    def describe(self) -> ModelList:
        return ModelList(models=[self._describe(model) for model in self._by_name.values()])

    def close(self) -> None:
        for model in self._by_name.values():
            model.batcher.close()

    def _describe(self, model: ServedModel) -> ModelInfo:
        detector, manifest = model.detector, model.detector.manifest
        return ModelInfo(
            name=detector.name,
            default=detector.name == self.default.detector.name,
            kind=manifest.kind,
            size=manifest.architecture.size if manifest.architecture else None,
            fingerprint=detector.fingerprint.hex(),
            device=detector.runtime.device,
            runtime=detector.runtime.name,
            schema_name=manifest.schema.name,
            classes=list(manifest.classes),
            normal_class=manifest.normal_class,
            fields=list(manifest.mask),
            meanings={
                field.name: field.meaning for field in manifest.schema.fields if field.name in manifest.mask
            },
        )


def _attacks(detectors: list[Detector]) -> list[str]:
    return list(dict.fromkeys(name for detector in detectors for name in detector.attacks))
