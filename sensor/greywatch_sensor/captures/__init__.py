"""Capture files: pcap and pcapng, compressed or not, one or a rotated series."""

from greywatch_sensor.captures.files import read_frames
from greywatch_sensor.recognition import is_capture

__all__ = ["is_capture", "read_frames"]
