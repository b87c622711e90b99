"""Runs a sensor: a feed's records go through the spool to the service."""

import logging
from contextlib import ExitStack, closing
from functools import partial

from prometheus_client import CollectorRegistry

from greywatch_sensor.feeds.feed import Feed
from greywatch_sensor.feeds.files import FileFeed
from greywatch_sensor.feeds.follow import FollowFeed
from greywatch_sensor.feeds.interfaces import InterfaceFeed
from greywatch_sensor.feeds.netflow import NetflowFeed
from greywatch_sensor.feeds.outlet import Outlet
from greywatch_sensor.live.stop import Interrupted, Stop
from greywatch_sensor.meter import MeterSettings
from greywatch_sensor.metrics import HeartbeatCollector, SensorCollector, serve_metrics
from greywatch_sensor.remarks import summary_of
from greywatch_sensor.settings import SensorSettings
from greywatch_sensor.shipping.client import Client
from greywatch_sensor.shipping.heartbeat import Heartbeat
from greywatch_sensor.shipping.identity import Run, name_run

log = logging.getLogger(__name__)


def run_sensor(settings: SensorSettings, registry: CollectorRegistry, stop: Stop) -> bool:
    """Run until `stop`, or until the files are read and delivered. False if some of them was not counted."""
    with ExitStack() as farewell, ExitStack() as resources:
        client, run = resources.enter_context(closing(Client(settings.link))), name_run(settings)
        feed = _open_feed(settings, run, client, stop, resources)
        outlet = Outlet(settings, run, client, stop, resources, feed.keeps_spool)
        farewell.push(partial(_sum_up, feed, outlet))
        registry.register(SensorCollector(feed, feed.taps, outlet.spool, outlet.sender))
        if address := settings.metrics_address:
            resources.enter_context(serve_metrics(registry, *address, insist=settings.metrics is not None))
        with Heartbeat(client, outlet.spool, settings.name, feed.is_live, feed.intake) as heartbeat:
            registry.register(HeartbeatCollector(heartbeat))
            try:
                with stop.interruptible():
                    feed.warm_up()
            except Interrupted:
                return feed.is_live
            return feed.run(outlet)


def _open_feed(settings: SensorSettings, run: Run, client: Client, stop: Stop, resources: ExitStack) -> Feed:
    metering = MeterSettings(first_flow_id=run.first_flow_id, **settings.metering)
    if settings.interfaces:
        return InterfaceFeed(settings, metering, client, resources)
    if settings.follow:
        return FollowFeed(settings.follow, metering)
    if settings.netflow:
        return NetflowFeed(settings, metering, resources)
    return FileFeed(settings, metering, stop)


def _sum_up(feed: Feed, outlet: Outlet, failure: type[BaseException] | None, *_: object) -> None:
    if failure and not feed.counters().get("connections") and not outlet.sender.tally.delivered:
        return  # the error says all that there is to say
    spool, tally = outlet.spool, outlet.sender.tally
    counts = {
        "dropped by the kernel": sum(tap.drops for tap in feed.taps),
        "rejected": tally.rejected,
        "lost to overflow": spool.overflowed,
        f"records left in {spool.folder}": spool.waiting.records,
    }
    trouble = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
    log.info("%s; %s records delivered%s", summary_of(feed.counters()), f"{tally.delivered:,}", trouble)
