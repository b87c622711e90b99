"""`greywatch learn`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from greywatch.cli.options import Device, DeviceOption, ModelOption
from greywatch.cli.traffic import ExportsOption, KeyByVlanOption
from greywatch.errors import require_extra
from greywatch_sensor.settings import Exports


def learn(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...", help="Captures, flow logs or exported live records; - is standard input."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The new bundle's folder.")],
    model: ModelOption = "live",
    false: Annotated[
        list[str] | None,
        typer.Option(
            "--false", metavar="ID", help="A listed incident that is no attack, or all; repeatable."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
    scenes: Annotated[int, typer.Option(min=100, help="Generated scenes to mix with your traffic.")] = 1000,
    steps: Annotated[int, typer.Option(min=1, help="Batches to train on.")] = 3000,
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
