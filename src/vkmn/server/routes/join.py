"""The links and QR codes with which another device on the network gets the ask token."""

import base64
import ipaddress
import socket

import psutil
import zxingcpp
from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from vkmn.server.runner import format_server_url
from vkmn.server.service import ServiceDependency

router = APIRouter(tags=["Status"])

_HOME_NETWORK = ipaddress.ip_network("192.168.0.0/16")


class JoinLink(BaseModel):
    address: str
    url: str = Field(description="It has the ask token in its fragment.")
    qr_code: str = Field(description="An SVG image of `url`, as a data URL.")


@router.get("/join")
def list_join_links(service: ServiceDependency, request: Request) -> list[JoinLink]:
    """List a link for each network address. Empty if the server listens only on loopback."""
    _, port = request.scope["server"]
    links = []
    for address in _list_network_addresses(service.access.address):
        url = f"{format_server_url(address, port)}#token={service.access.ask_token}"
        links.append(JoinLink(address=address, url=url, qr_code=_encode_qr_code(url)))
    return links


def _list_network_addresses(bound_address: str) -> list[str]:
    """Return the non-loopback addresses that `bound_address` covers, the likeliest LAN first."""
    bound_ip = ipaddress.ip_address(bound_address)
    if not bound_ip.is_unspecified:
        return [] if bound_ip.is_loopback else [bound_address]
    family = socket.AF_INET if bound_ip.version == 4 else socket.AF_INET6
    inactive_names = {name for name, stats in psutil.net_if_stats().items() if not stats.isup}
    ips = {
        ipaddress.ip_address(entry.address)
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family == family and name not in inactive_names
    }
    # Numeric order puts 10/8 before 172.16/12, which container bridges use.
    return [
        str(ip)
        for ip in sorted(ips, key=lambda ip: (ip not in _HOME_NETWORK, int(ip)))
        if not (ip.is_loopback or ip.is_link_local)
    ]


def _encode_qr_code(text: str) -> str:
    svg = zxingcpp.create_barcode(text, zxingcpp.BarcodeFormat.QRCode).to_svg()
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
