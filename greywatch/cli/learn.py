"""`greywatch learn`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from greywatch.cli.options import Device, DeviceOption, ModelOption, SeedOption, option
from greywatch.cli.traffic import ExportsOption, KeyByVlanOption
from greywatch.errors import require_extra
from greywatch_sensor.settings import Exports


def learn(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE", help="Captures, flow logs or exported live records; - is standard input."
        ),
    ],
    out: Annotated[Path, option("DIR", "The new bundle's folder.")],
    model: ModelOption = "live",
    false: Annotated[
        list[str] | None, option("ID", "A listed incident that is no attack, or all; repeatable.")
    ] = None,
    seed: SeedOption = 0,
    scenes: Annotated[int, option("N", "Generated scenes to mix with your traffic.", min=100)] = 1000,
    steps: Annotated[int, option("N", "Batches to train on.", min=1)] = 3000,
    key_by_vlan: KeyByVlanOption = False,
    exports: ExportsOption = Exports.auto,
    device: DeviceOption = Device.auto,
) -> None:
    """Adapt the live model to a network's own traffic."""
    require_extra("train", "Learning")
    from greywatch_training.learning.adaptation import Lesson, learn

    lesson = Lesson(
        model=model,
        false=tuple(false or ()),
        seed=seed,
        scenes=scenes,
        steps=steps,
        key_by_vlan=key_by_vlan,
        exports=exports,
        device=device.value,
    )
    learn(files, out, lesson, partial(print, flush=True))
    print(f"Wrote {out}. Give it to `greywatch serve` or `greywatch detect` with --model.")
