"""Tells people and other programs of incidents: an EVE log, syslog and webhooks, from a durable outbox."""
