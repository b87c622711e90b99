"""NetFlow v5, v9 (RFC 3954) and IPFIX (RFC 7011), from a socket or a capture."""
