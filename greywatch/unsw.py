"""UNSW-NB15's fields and classes (Moustafa and Slay, 2015).

Names are those of the 45-column training and test files. The 49-column files spell some otherwise, add
addresses and times, and have no `rate`.
"""

from greywatch.schema import Field, Schema

CLASSES = (
    *("normal", "Analysis", "Backdoor", "DoS", "Exploits"),
    *("Fuzzers", "Generic", "Reconnaissance", "Shellcode", "Worms"),
)


def _amount(name: str, meaning: str, *aliases: str, nullable: bool = False) -> Field:
    return Field(name, "number", meaning, low=0, nullable=nullable, aliases=aliases)


def _recent(name: str, shared: str, *aliases: str) -> Field:
    return _amount(name, f"How many of the last 100 flows share its {shared}.", *aliases)


SCHEMA = Schema(
    "unsw-nb15",
    (
        _amount("dur", "Seconds from the first packet to the last."),
        Field("proto", "category", "The protocol's name."),
        Field("service", "category", 'The application, or "-".'),
        Field("state", "category", "Argus's state, such as FIN, CON or INT."),
        _amount("spkts", "Packets from the source."),
        _amount("dpkts", "Packets from the destination."),
        _amount("sbytes", "Bytes from the source, with headers."),
        _amount("dbytes", "Bytes from the destination, with headers."),
        _amount("rate", "Packets a second."),
        _amount("sttl", "The source's time to live. It mostly tells which machine of the test bed sent it."),
        _amount("dttl", "The destination's time to live."),
        _amount("sload", "Bits a second from the source."),
        _amount("dload", "Bits a second from the destination."),
        _amount("sloss", "The source's packets lost or sent again."),
        _amount("dloss", "The destination's packets lost or sent again."),
        _amount("sinpkt", "Mean milliseconds between the source's packets.", "sintpkt"),
        _amount("dinpkt", "Mean milliseconds between the destination's packets.", "dintpkt"),
        _amount("sjit", "The source's jitter in milliseconds."),
        _amount("djit", "The destination's jitter in milliseconds."),
        _amount("swin", "The source's TCP window."),
        _amount("stcpb", "The source's first TCP sequence number."),
        _amount("dtcpb", "The destination's first TCP sequence number."),
        _amount("dwin", "The destination's TCP window."),
        _amount("tcprtt", "`synack` plus `ackdat`."),
        _amount("synack", "Seconds from the SYN to the SYN-ACK."),
        _amount("ackdat", "Seconds from the SYN-ACK to the ACK."),
        _amount("smean", "The mean size of the source's packets.", "smeansz"),
        _amount("dmean", "The mean size of the destination's packets.", "dmeansz"),
        _amount("trans_depth", "How deep HTTP requests were pipelined."),
        _amount("response_body_len", "Bytes of HTTP response bodies, decompressed.", "res_bdy_len"),
        _recent("ct_srv_src", "service and source"),
        _amount("ct_state_ttl", "A number for each combination of `state` and ranges of the two TTLs."),
        _recent("ct_dst_ltm", "destination"),
        _recent("ct_src_dport_ltm", "source and destination port"),
        _recent("ct_dst_sport_ltm", "destination and source port"),
        _recent("ct_dst_src_ltm", "source and destination"),
        _amount("is_ftp_login", "Above 0 after an FTP login.", nullable=True),
        _amount("ct_ftp_cmd", "Flows of the FTP session that hold a command.", nullable=True),
        _amount("ct_flw_http_mthd", "Flows that hold an HTTP method.", nullable=True),
        _recent("ct_src_ltm", "source", "ct_src_ ltm"),
        _recent("ct_srv_dst", "service and destination"),
        _amount("is_sm_ips_ports", "1 if both ends have the same address and port."),
    ),
)

TTL_FIELDS = ("sttl", "dttl", "ct_state_ttl")

# The 49-column files have no header.
RAW_COLUMNS = (
    *("srcip", "sport", "dstip", "dsport", "proto", "state", "dur", "sbytes", "dbytes", "sttl", "dttl"),
    *("sloss", "dloss", "service", "sload", "dload", "spkts", "dpkts", "swin", "dwin", "stcpb", "dtcpb"),
    *("smean", "dmean", "trans_depth", "response_body_len", "sjit", "djit", "stime", "ltime", "sinpkt"),
    *("dinpkt", "tcprtt", "synack", "ackdat", "is_sm_ips_ports", "ct_state_ttl", "ct_flw_http_mthd"),
    *("is_ftp_login", "ct_ftp_cmd", "ct_srv_src", "ct_srv_dst", "ct_dst_ltm", "ct_src_ltm"),
    *("ct_src_dport_ltm", "ct_dst_sport_ltm", "ct_dst_src_ltm", "attack_cat", "label"),
)
