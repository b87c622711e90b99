"""Every setting of a training run. A bundle's manifest records the one that made it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from greywatch.errors import GreywatchError


class Arch(StrEnum):
    vgg16 = "vgg16"
    knn = "knn"
    bpnn = "bpnn"
    elman = "elman"
    goa_bpnn = "goa-bpnn"
    goa_elman = "goa-elman"
    xgboost = "xgboost"


class Order(StrEnum):
    shuffled = "shuffled"
    file = "file"


class Selector(StrEnum):
    igwo = "igwo"
    gwo = "gwo"
    mi = "mi"
    paper = "paper"
    none = "none"


class Fitness(StrEnum):
    balanced = "balanced"  # Eq. 2 on a class-balanced error
    eq1 = "eq1"
    eq2 = "eq2"


class Mutation(StrEnum):
    shrinking = "shrinking"
    printed = "printed"  # Eq. 13


class Size(StrEnum):
    narrow = "narrow"
    wide = "wide"
    full = "full"


class Schedule(StrEnum):
    cycle = "cycle"
    constant = "constant"


@dataclass(frozen=True)
class Recipe:
    seed: int = 0
    holdout: float = 0.3
    two_classes: bool = False
    arch: Arch = Arch.vgg16

    selector: Selector = Selector.igwo
    fitness: Fitness = Fitness.balanced
    mutation: Mutation = Mutation.shrinking
    feature_weight: float = 0.02  # gamma in Eq. 2
    min_features: int | None = None  # None for three fifths of them
    max_features: int = 24
    wolves: int = 16
    iterations: int = 40
    top: int = 10  # features that mutual information keeps
    redundancy: float = 0.5  # its beta

    size: Size = Size.narrow
    pixels: int = 32  # for the full size
    steps: int | None = None  # None scales with the data
    passes: int = 20  # over the records, where no number of steps is given
    count_repeats: bool = False  # equal records each count; other models than VGG16 always do so
    teacher: bool = False  # learn from boosted trees' verdicts on variants, as well as from the labels
    batch_size: int = 256
    learning_rate: float | None = None  # None suits the size
    schedule: Schedule = Schedule.cycle
    weight_decay: float = 0.05
    crop_and_flip: bool = False
    class_power: float = 0.5  # a class is sampled as if its size were raised to 1 minus this
    hard_share: float = 0.5  # of each batch, drawn from the examples the network finds hard
    swap_rate: float = 0.2  # the mean share of an invented variant's fields that come from another example
    variant_weight: float = 0.2  # of an attack's variant in the loss, a real example being 1; 0 invents none
    normal_variant_weight: float = 0.15  # the same for variants of normal examples

    neighbours: int = 5
    order: Order = Order.shuffled  # in which an Elman network meets the records
    grasshoppers: int = 20
    hops: int = 100  # iterations of the grasshopper optimiser

    caution: float = 0.0  # added to the normal class's logit
    even_odds: bool = False  # verdicts as if half of the training records had been normal
    rare_boost: float = 0.0  # 1 gives verdicts as if every class of attack were as common as the commonest


def recipe_for(tuned: Mapping[str, Any], **changes: Any) -> Recipe:
    """The defaults for a model, then a data set's own for VGG16, then the `changes`."""
    arch = Arch(changes.get("arch", Recipe.arch))
    if arch is not Arch.vgg16:
        tuned = {"selector": Selector.none if arch is Arch.xgboost else Selector.mi}
    recipe = Recipe(**{**tuned, **changes})
    if (least := changes.get("min_features") or 0) <= recipe.max_features:
        return recipe
    if "max_features" in changes:
        raise GreywatchError(f"--min-features {least} is more than --max-features {recipe.max_features}")
    return replace(recipe, max_features=least)
