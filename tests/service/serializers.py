"""Hooks for schemathesis, which does not know these media types. Their schemas are plain text or bytes."""

import schemathesis

from greywatch.records import ipc


@schemathesis.serializer("application/x-ndjson", "text/csv", ipc.MEDIA_TYPE)
def as_it_is(context, value):
    return getattr(value, "data", None) or str(value).encode(errors="replace")
