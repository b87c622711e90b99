"""`greywatch data`."""

from pathlib import Path
from typing import Annotated

import typer

from greywatch.cli.options import SeedOption, option
from greywatch.errors import GreywatchError


def fetch(
    out: Annotated[Path, option("DIR", "Where the files go.")] = Path("data/kdd99"),
    url: Annotated[
        str | None, option("URL", "A mirror's folder, in place of the UCI KDD Archive's.", "--url")
    ] = None,
) -> None:
    """Download KDD99's training and test files, and check them."""
    from greywatch_training.fetch import HOME, fetch

    for path in fetch(out, url or HOME):
        print(path)


def generate(
    families: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FAMILY", help="What happens, such as browsing syn_scan. With none, they are listed."
        ),
    ] = None,
    out: Annotated[Path | None, option("FILE", "The pcap file to write.")] = None,
    seed: SeedOption = 0,
    seconds: Annotated[float, option("S", "The scene's length.", min=10, max=86_400)] = 120,
    connections: Annotated[
        int, option("N", "The most connections of each family, roughly.", min=100, max=1_000_000)
    ] = 2000,
) -> None:
    """Write generated traffic to a capture file.

    It prints what the capture holds. Nothing is sent.
    """
    import json
    from difflib import get_close_matches

    import numpy as np

    from greywatch_training.traffic.dataset import truth_of
    from greywatch_training.traffic.scenarios import FAMILIES
    from greywatch_training.traffic.scene import Scene

    if not families:
        print(*(f"{name:24}{family.label}" for name, family in FAMILIES.items()), sep="\n")
        if out is None:
            return
        raise GreywatchError("name one or more of these families")
    for name in families:
        if name not in FAMILIES:
            guess = "".join(f"did you mean {near}? " for near in get_close_matches(name, FAMILIES, 1))
            raise GreywatchError(f"there is no family {name!r}; {guess}`greywatch data generate` lists them")
    if out is None:
        raise GreywatchError("name the capture to write with --out")
    scene = Scene(np.random.default_rng(seed), seconds, hosts=100)
    episodes = [scene.play(FAMILIES[name], connections) for name in families]
    scene.write(out)
    for episode in episodes:
        print(json.dumps(truth_of(episode)._asdict()))
