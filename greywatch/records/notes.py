"""The fields that incidents read, whether or not a model's mask has them.

The reader adds them to the context of records that have addresses, as floats: a number, a category's place in
`values` counted from 1, or NaN. They only describe a verdict, so one that cannot be read is NaN and no error.
"""

from msgspec.structs import replace

from greywatch import kdd99, live, unsw
from greywatch.schema import Field

ADDRESSES = ("src_ip", "dst_ip")

# Any record may carry this too, whatever its schema.
SRC_PACKETS = Field(
    "src_packets", "integer", "Packets from the originator; 0 makes `dst_ip` the sender.", 0, 2**63 - 1
)

NOTES = (
    SRC_PACKETS,
    *live.SCHEMA.select(("protocol", "port_use", "opening", "outcome", "reversed", "seconds")),
    *live.SCHEMA.select(("sent_packets", "fragment_faults", "failed_logins", "shell")),
    *live.SCHEMA.select(("pair_ports_long", "sweep_hosts_long", "repeats_stalled_long")),
    *live.SCHEMA.select(("sweep_logins_long", "service_logins_long")),
    *kdd99.SCHEMA.select(("duration", "flag", "land", "wrong_fragment", "num_failed_logins", "root_shell")),
    replace(kdd99.SCHEMA.select(("protocol_type",))[0], values=live.PROTOCOLS),
    *unsw.SCHEMA.select(("dur",)),
    replace(unsw.SCHEMA.select(("proto",))[0], values=live.PROTOCOLS),
)
