"""The training loop. Each round is seeded alone, so a resumed run ends as an unbroken one."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from greywatch.bundle import Bundle
from greywatch.encoding import UNKNOWN, EncoderTables
from greywatch.errors import GreywatchError
from greywatch.networks import Vgg16
from greywatch_training.checkpoints import Checkpoints
from greywatch_training.examples import Examples, balancing_weights, leaning
from greywatch_training.network import augmentation
from greywatch_training.network.palettes import FixedPalettes, Palettes
from greywatch_training.network.sizes import architecture_of, learning_rate_of
from greywatch_training.network.teacher import Teacher
from greywatch_training.progress import Report, progress_bar
from greywatch_training.recipe import Recipe, Schedule, Size
from greywatch_training.tables import Labels
from greywatch_training.variants import Codes, invent_variants

STATE = "network.safetensors"
ROUND_STEPS = 500
SAVING_SHARE = 0.1  # of the time, at most: the full size's state is 1.6 GB, and a GPU's round takes seconds
WARM_UP = 0.15  # of the steps
FEWEST_STEPS, MOST_STEPS = 600, 12_000
VARIED_SHARE = 0.5  # of the examples drawn
UNKNOWN_RATE = 0.02
SCORING_PIXELS = 1 << 15  # in one batch


class Fitted(NamedTuple):
    network: Vgg16
    encoder: EncoderTables
    losses: list[float]  # the mean of each round


def steps_of(recipe: Recipe, examples: Examples) -> int:
    records = int(examples.counts.sum())
    return recipe.steps or min(max(recipe.passes * records // recipe.batch_size, FEWEST_STEPS), MOST_STEPS)


def rate_factor(schedule: Schedule, elapsed: float) -> float:
    """A linear rise, then half a cosine down to zero."""
    if schedule is Schedule.constant:
        return 1.0
    if elapsed < WARM_UP:
        return max(elapsed / WARM_UP, 0.04)
    return (1 + math.cos(math.pi * (elapsed - WARM_UP) / (1 - WARM_UP))) / 2


def fit_network(
    examples: Examples, recipe: Recipe, device: str, checkpoints: Checkpoints, start: Bundle | None = None
) -> Fitted:
    """From random weights, or from those of `start`, whose encoder coded the examples and stays as it is."""
    with one_thread() if recipe.size is Size.narrow else nullcontext():
        trainer = Trainer(examples, recipe, device, start)
        if saved := checkpoints.read(STATE):
            trainer.restore(safetensors.torch.load(saved))
        with progress_bar("Training VGG16", trainer.steps) as report:
            due = 0.0
            while len(trainer.losses) * ROUND_STEPS < trainer.steps:
                trainer.run_round(report)
                if (started := time.monotonic()) >= due:
                    checkpoints.write(STATE, safetensors.torch.save(trainer.state()))
                    due = started + (time.monotonic() - started) / SAVING_SHARE
        return trainer.finish()


@contextmanager
def one_thread() -> Iterator[None]:
    """For a network too small to share out. One thread also gives one result on a machine of any size."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Trainer:
    def __init__(self, examples: Examples, recipe: Recipe, device: str, start: Bundle | None = None) -> None:
        self._recipe, self._examples, self._device = recipe, examples, device
        self.steps = steps_of(recipe, examples)
        self.losses: list[float] = []
        self._weights = balancing_weights(examples.labels, examples.counts, recipe.class_power)
        self._codes = torch.from_numpy(examples.codes).to(device)
        self._labels = torch.from_numpy(examples.labels).to(device)
        self._teacher = Teacher(examples, recipe) if recipe.teacher else None

        torch.manual_seed(recipe.seed)
        self._palettes: Palettes | FixedPalettes
        if start is None:
            self._palettes = Palettes(examples, torch.from_numpy(self._weights))
            self._network = Vgg16(architecture_of(recipe), self._palettes.side, len(examples.classes))
        else:
            self._palettes = FixedPalettes(start.manifest.encoder)
            self._network = Vgg16(start.architecture, self._palettes.side, len(examples.classes))
            self._network.load_state_dict(safetensors.torch.load(start.read("weights")))
            self._shift_to_prior(-1)
        self._model = nn.Sequential(self._palettes, self._network).to(device)
        self._parameters = list(self._model.parameters())
        groups = [
            {"params": [p for p in self._parameters if p.ndim > 1], "weight_decay": recipe.weight_decay},
            {"params": [p for p in self._parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._optimiser = torch.optim.AdamW(groups, fused=True)

    def run_round(self, report: Report) -> None:
        recipe, first = self._recipe, len(self.losses) * ROUND_STEPS
        steps = range(first, min(first + ROUND_STEPS, self.steps))
        rng = np.random.default_rng([recipe.seed, 3, first])
        torch.manual_seed(int(rng.integers(1 << 62)))
        chances = self._chances(rng) if first and recipe.hard_share else self._weights
        drawn = self._draw(len(steps) * recipe.batch_size, chances, rng)
        batches = (torch.from_numpy(part).to(self._device).split(recipe.batch_size) for part in drawn)
        total = torch.zeros((), device=self._device)
        remark = f"loss {self.losses[-1]:.4f}" if self.losses else ""
        self._model.train()
        for step, *batch in zip(steps, *batches, strict=True):
            for group in self._optimiser.param_groups:
                group["lr"] = learning_rate_of(recipe) * rate_factor(recipe.schedule, step / self.steps)
            total += self._step(*batch)
            report(step + 1, remark)
        if not math.isfinite(loss := float(total) / len(steps)):
            raise GreywatchError(f"training diverged by step {steps[-1] + 1}; lower --learning-rate")
        self.losses.append(loss)

    def _draw(self, count: int, chances: NDArray[np.float64], rng: np.random.Generator) -> list[NDArray[Any]]:
        """A round's codes, labels (a teacher's are shares of each class), and weights in the loss."""
        rows = rng.choice(len(chances), count, p=chances)
        codes, labels = self._examples.codes[rows], self._examples.labels[rows]
        # Half of the oversampling is undone, so that hard examples are seen often but do not rule.
        emphasis = np.sqrt(self._weights[rows] / chances[rows]).astype(np.float32)
        targets: NDArray[Any] = labels
        if self._teacher:
            codes, targets = self._teacher.lesson(codes, labels, rng)
        else:
            self._vary(codes, labels, emphasis, rng)
        # Hiding a few names teaches the network what to do with one it has not met.
        open_ended = [name in self._examples.open_ended for name in self._examples.names]
        codes[(rng.random(codes.shape, np.float32) < UNKNOWN_RATE) & open_ended] = UNKNOWN
        return [codes, targets, emphasis]

    def _vary(
        self, codes: Codes, labels: Labels, emphasis: NDArray[np.float32], rng: np.random.Generator
    ) -> None:
        """Turns some examples into variants, in place. Each keeps its label and counts for less."""
        varied = rng.random(len(codes)) < VARIED_SHARE
        for kind, donors, weight in (
            (labels > 0, codes.copy(), self._recipe.variant_weight),
            (labels == 0, codes[labels == 0], self._recipe.normal_variant_weight),
        ):
            if weight:
                rows = kind & varied
                codes[rows] = invent_variants(codes[rows], donors, self._recipe.swap_rate, rng)
                emphasis[rows] *= weight

    def _step(self, codes: Tensor, labels: Tensor, emphasis: Tensor) -> Tensor:
        images = self._palettes(codes)
        if self._recipe.crop_and_flip:
            images = augmentation.crop_and_flip(images)
        losses = functional.cross_entropy(self._network(images), labels, reduction="none")
        loss = (losses * emphasis).mean()
        self._optimiser.zero_grad()
        loss.backward()
        self._optimiser.step()
        return loss.detach()

    @torch.no_grad()
    def _chances(self, rng: np.random.Generator) -> NDArray[np.float64]:
        """Each example's chance to be drawn. No more examples are scored than a round trains on."""
        self._model.eval()
        scored = rng.permutation(len(self._weights))[: 2 * ROUND_STEPS * self._recipe.batch_size]
        pixels = (architecture_of(self._recipe).pixels or self._palettes.side) ** 2
        batch = max(SCORING_PIXELS // pixels, self._recipe.batch_size)
        beliefs = [
            self._model(self._codes[rows]).softmax(dim=1).gather(1, self._labels[rows, None])
            for rows in torch.from_numpy(scored).to(self._device).split(batch)
        ]
        doubt = np.sqrt(1 - torch.cat(beliefs).flatten().double().cpu().numpy().clip(max=1 - 1e-9))
        hardness = np.full(len(self._weights), doubt.mean())
        hardness[scored] = doubt
        hardness *= self._weights
        share = self._recipe.hard_share
        return np.asarray((1 - share) * self._weights + share * hardness / hardness.sum())

    def state(self) -> dict[str, Tensor]:
        state = {f"model.{name}": value for name, value in self._model.state_dict().items()}
        for number, moments in self._optimiser.state_dict()["state"].items():
            state |= {f"optimiser.{number}.{name}": value for name, value in moments.items()}
        return state | {"losses": torch.tensor(self.losses, dtype=torch.float64)}

    def restore(self, state: dict[str, Tensor]) -> None:
        self._model.load_state_dict({name: state[f"model.{name}"] for name in self._model.state_dict()})
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in state.items():
            if key.startswith("optimiser."):
                _, number, name = key.split(".")
                moments.setdefault(int(number), {})[name] = value
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
        self.losses = state["losses"].tolist()

    @torch.no_grad()
    def finish(self) -> Fitted:
        self._model.cpu().eval()
        self._shift_to_prior(1)
        return Fitted(self._network, self._palettes.tables(), self.losses)

    @torch.no_grad()
    def _shift_to_prior(self, sign: int) -> None:
        """Balanced sampling makes rare classes look common. Bayes' rule takes that back out of the logits."""
        sizes = np.bincount(self._examples.labels, self._examples.counts)
        shift = self._recipe.class_power * np.log(sizes / sizes.max()) + leaning(self._examples, self._recipe)
        self._network.classifier[-1].get_parameter("bias").add_(torch.from_numpy(sign * shift).float())
