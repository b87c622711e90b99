import pyarrow as pa
from hypothesis import example, given
from hypothesis import strategies as st

from greywatch.incidents.addresses import parse, to_bytes


def packed(address):
    """As RFC 4291 maps IPv4 into IPv6."""
    return b"\xff" * 16 if address is None else (bytes(10) + b"\xff\xff" + address.packed)[-16:]


@given(st.lists(st.ip_addresses(v=4)) | st.lists(st.ip_addresses() | st.none()), st.integers(0, 2))
@example([], 0)
def test_a_column_gives_the_bytes_that_the_standard_library_does(addresses, skipped):
    column = pa.array([address and str(address) for address in addresses], pa.string())
    assert to_bytes(parse(column[skipped:])) == list(map(packed, addresses[skipped:]))
