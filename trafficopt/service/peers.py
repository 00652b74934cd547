"""Finds which local user owns the client end of a loopback connection."""

import ipaddress
import struct
from contextlib import suppress
from pathlib import Path

Address = tuple[str, int]  # IP address and port

_SOCKET_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))


def find_client_uid(client: Address, server: Address) -> int | None:
    """Return the uid of the socket that is connected from `client` to `server`.

    Returns None if the kernel does not list it: on systems other than Linux, or if the connection is forwarded.
    """
    expected = [(ipaddress.ip_address(host), port) for host, port in (client, server)]
    client_port_suffix = f":{client[1]:04X}"
    for path in _SOCKET_TABLES:
        with suppress(OSError):
            for line in path.read_text().splitlines()[1:]:
                _, local, remote, _, _, _, _, uid, *_ = line.split()
                if local.endswith(client_port_suffix) and [_parse_address(local), _parse_address(remote)] == expected:
                    return int(uid)
    return None


def _parse_address(text: str) -> tuple[ipaddress.IPv4Address | ipaddress.IPv6Address, int]:
    """Parse HOST:PORT in hexadecimal, where HOST consists of 32-bit words in native byte order."""
    host, port = text.split(":")
    words = struct.iter_unpack(">I", bytes.fromhex(host))
    address = ipaddress.ip_address(b"".join(struct.pack("=I", word) for (word,) in words))
    return getattr(address, "ipv4_mapped", None) or address, int(port, 16)
