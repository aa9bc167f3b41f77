"""Tells where a call came from, believing only the proxies in RELAY_TRUSTED_PROXIES."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple

from relay.shared.errors import NotNow


class Source(NamedTuple):
    address: str = ""
    # False when it may be a proxy's, which many people share.
    is_own: bool = False


class Proxies:
    def __init__(self, setting: str) -> None:
        try:
            self._trusted = [ip_network(each, strict=False) for each in setting.replace(",", " ").split()]
        except ValueError as error:
            raise NotNow(
                f"RELAY_TRUSTED_PROXIES cannot be used: {error}. "
                "Give addresses or networks, separated by commas, such as 127.0.0.1,10.42.0.0/16."
            ) from None

    def source(self, peer: str, forwarded_for: Iterable[str]) -> Source:
        """Each proxy appends whom it heard from, so what stands before the last stranger may be made up."""
        hops = [hop for header in forwarded_for for hop in header.split(",")]
        address = _parsed(peer)
        while self._trusts(address) and hops and (earlier := _parsed(hops.pop())):
            address = earlier
        return Source(str(address or peer), bool(self._trusted and address) and not self._trusts(address))

    def scheme(self, peer: str, own: str, forwarded_proto: str) -> str:
        given = forwarded_proto.partition(",")[0].strip().lower()
        return given if given in ("http", "https") and self._trusts(_parsed(peer)) else own

    def _trusts(self, address: IPv4Address | IPv6Address | None) -> bool:
        return address is not None and any(address in network for network in self._trusted)


def _parsed(text: str) -> IPv4Address | IPv6Address | None:
    """Takes it with a port too, as gRPC and some proxies give it."""
    text = text.strip()
    if text.startswith("["):
        text = text[1:].partition("]")[0]
    elif text.count(":") == 1:
        text = text.partition(":")[0]
    try:
        address = ip_address(text.partition("%")[0])
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
