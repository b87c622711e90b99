"""`greywatch data`."""

from pathlib import Path
from typing import Annotated

import typer

from greywatch.errors import GreywatchError


def fetch(
    out: Annotated[Path, typer.Option(help="Where the files go.")] = Path("data/kdd99"),
    url: Annotated[
        str | None, typer.Option(help="A mirror's folder, in place of the UCI KDD Archive's.")
    ] = None,
) -> None:
    """Download KDD99's training and test files, and check them."""
    from greywatch_training.fetch import HOME, fetch

    for path in fetch(out, url or HOME):
        print(path)


def generate(
    out: Annotated[Path, typer.Option(help="The pcap file to write.")],
    families: Annotated[
        list[str] | None, typer.Argument(help="What happens, such as browsing syn_scan.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    seconds: Annotated[float, typer.Option(min=10, max=86_400, help="The scene's length.")] = 120,
    connections: Annotated[int, typer.Option(min=100, max=1_000_000, help="Of a family, at most.")] = 2000,
) -> None:
    """Write generated traffic to a capture file, and print what it holds. Nothing is sent."""
    import json

    import numpy as np

    from greywatch_training.traffic.dataset import truth_of
    from greywatch_training.traffic.scenarios import FAMILIES
    from greywatch_training.traffic.scene import Scene

    if not families or not set(families) <= set(FAMILIES):
        raise GreywatchError(f"name one or more of these families: {', '.join(FAMILIES)}")
    scene = Scene(np.random.default_rng(seed), seconds, hosts=100)
    episodes = [scene.play(FAMILIES[name], connections) for name in families]
    scene.write(out)
    for episode in episodes:
        print(json.dumps(truth_of(episode)._asdict()))
