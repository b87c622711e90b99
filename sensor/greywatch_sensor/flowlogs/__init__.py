"""Reads Zeek's and Suricata's logs, and makes the sensor's own reports of any source's flow records."""
