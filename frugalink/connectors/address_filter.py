"""Server-side request forgery (SSRF) protection: reject untrusted URLs that resolve to non-public addresses."""

import socket
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from aiohttp import ThreadedResolver
from aiohttp.abc import AbstractResolver, ResolveResult

from frugalink.connectors.errors import BadQuery

_NAT64_NETWORK = ip_network("64:ff9b::/96")


def is_public_address(text: str) -> bool:
    """Return whether the IP address `text`, or the IPv4 address embedded in it, is globally routable unicast."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        nat64_address = IPv4Address(address.packed[-4:]) if address in _NAT64_NETWORK else None
        if embedded_address := address.ipv4_mapped or address.sixtofour or nat64_address:
            return is_public_address(str(embedded_address))
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


def check_public_address(host: str, address: str) -> None:
    """Raise `BadQuery`, naming `host`, unless the IP address `address` is public."""
    if not is_public_address(address):
        raise BadQuery(f"{host} is a private or loopback address")


class PublicResolver(AbstractResolver):
    """A DNS resolver that validates the same addresses that are then connected to, which prevents DNS rebinding."""

    def __init__(self, resolver: AbstractResolver | None, is_trusted_host: Callable[[str], bool]) -> None:
        self._resolver, self._is_trusted_host = resolver, is_trusted_host

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        dns_records = await (self._resolver or ThreadedResolver()).resolve(host, port, family)
        if not self._is_trusted_host(host):
            for dns_record in dns_records:
                check_public_address(host, dns_record["host"])
        return dns_records

    async def close(self) -> None:
        pass
