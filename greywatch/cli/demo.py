"""`greywatch demo`."""

from typing import Annotated

from greywatch.cli.options import SeedOption, option


def demo(
    port: Annotated[
        int | None, option("N", "The console's port. By default 8000, or a free one.", min=0, max=65535)
    ] = None,
    seconds: Annotated[
        float | None, option("S", "Exit after this much traffic. By default, run until Ctrl-C.", min=1)
    ] = None,
    seed: SeedOption = 0,
) -> None:
    """Show the whole product on generated traffic.

    It runs the service and a sensor on a temporary store, with a few attacks. It needs no privileges.
    """
    from greywatch_sensor.live.stop import Interrupted, stop_on_signals

    with stop_on_signals() as stop:
        try:
            with stop.interruptible():
                from greywatch.cli.demo_run import run_demo
            run_demo(port, seconds, seed, stop)
        except Interrupted:
            pass
