"""`greywatch notify`."""

import time

import typer

from greywatch.cli.options import EveLogOption, MaxEveOption, PublicUrlOption, SyslogOption, WebhookOption
from greywatch.errors import GreywatchError
from greywatch_service.settings import Settings


def notify(
    eve_log: EveLogOption = None,
    max_eve_mb: MaxEveOption = Settings.max_eve_mb,
    syslog: SyslogOption = None,
    webhook: WebhookOption = None,
    public_url: PublicUrlOption = None,
) -> None:
    """Send a test notice to each output, and say how it went."""
    from greywatch_service.outputs import notices
    from greywatch_service.outputs.receiver import DeliveryError
    from greywatch_service.outputs.settings import console_url, receivers_of

    settings = Settings(
        eve_log=eve_log,
        max_eve_mb=max_eve_mb,
        syslog=syslog,
        webhooks=tuple(webhook or ()),
        public_url=public_url,
    )
    notice = notices.of_test(time.time(), console_url(settings))
    receivers = receivers_of(settings)
    if not receivers:
        raise GreywatchError("no output is set; give --webhook, --syslog or --eve-log, as for `serve`")
    failed = False
    for name, receiver in receivers.items():
        try:
            receiver.send([notice])
        except DeliveryError as error:
            typer.echo(f"{name}: failed: {error}")
            failed = True
        else:
            typer.echo(f"{name}: sent")
    if failed:
        raise typer.Exit(1)
