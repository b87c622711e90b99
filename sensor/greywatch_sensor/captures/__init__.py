"""Capture files: pcap and pcapng, compressed or not, one or a rotated series."""

from greywatch_sensor.captures.files import is_capture, read_frames

__all__ = ["is_capture", "read_frames"]
