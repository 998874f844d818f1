"""Hosts, origins, tokens and limits. Every request goes to the test's own server on loopback."""

import re
import socket

import pytest
from server_helpers import MUG_FACT, ApiClient, get_error

from vkmn import VkmnError
from vkmn.server.access import Role, create_access_policy


def list_operations(api):
    paths = api.get_json("/openapi.json")["paths"]
    return [(method.upper(), path) for path in paths for method in paths[path]]


def send_incomplete_request(api, request_head, body=b""):
    """Send an incomplete request, and return the response's HTTP version and status code."""
    with socket.create_connection(("127.0.0.1", api.port), timeout=10) as connection:
        connection.sendall(f"{request_head}\r\nHost: localhost\r\n\r\n".encode() + body)
        return connection.recv(12).decode()


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.1"])
def test_non_loopback_address_generates_token(address):
    access = create_access_policy(address)
    assert len(access.token) == 32
    assert access.token != create_access_policy(address).token
    assert access.token not in repr(access)
    assert access.authenticate("") is access.authenticate("Bearer ") is Role.UNAUTHENTICATED
    assert access.authenticate(f"bearer {access.token}") is Role.EDITOR
    assert access.is_allowed_host(f"{socket.gethostname()}:8000")
    assert create_access_policy(address, "mine").token == "mine"


def test_loopback_requires_token_only_with_ask_token_or_allowed_hosts():
    assert (
        create_access_policy("127.0.0.1").authenticate("")
        is create_access_policy("::1").authenticate("Bearer x")
        is Role.EDITOR
    )
    assert (
        create_access_policy("127.0.0.1", ask_token="ask").authenticate("") is Role.UNAUTHENTICATED
    )
    proxy_policy = create_access_policy("127.0.0.1", allowed_hosts=["Shop.example"])
    assert proxy_policy.authenticate("") is Role.UNAUTHENTICATED
    assert proxy_policy.is_allowed_host("shop.example")
    for invalid_arguments in [("a", "a"), ("a b",), ("", "", ["https://shop.example"])]:
        with pytest.raises(VkmnError):
            create_access_policy("127.0.0.1", *invalid_arguments)


def test_cross_site_requests_return_403(api):
    for headers in [
        {"Host": "other.example"},
        {"Host": "localhost.other.example", "Origin": "http://localhost.other.example"},
        {"Origin": "http://other.example"},
        {"Origin": f"http://127.0.0.1:{api.port + 1}"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ]:
        assert api.get("/facts", headers=headers).status_code == 403
        assert api.post("/facts", json=MUG_FACT, headers=headers).status_code == 403
    assert api.get_triples() == []
    assert api.get("/", headers={"Sec-Fetch-Site": "cross-site"}).ok  # a link to the page
    for host in (f"localhost:{api.port}", f"[::1]:{api.port}"):
        same_origin_headers = {
            "Host": host,
            "Origin": f"http://{host}",
            "Sec-Fetch-Site": "same-origin",
        }
        assert api.post("/facts", json=MUG_FACT, headers=same_origin_headers).ok


def test_routes_except_health_require_bearer_token(start_server):
    api = start_server(token="secret")
    with ApiClient(api.base_url, "secre") as unauthenticated_client:
        for method, path in list_operations(unauthenticated_client):
            status = unauthenticated_client.request(
                method, path, params={"token": "secret"}
            ).status_code
            assert status == (200 if path == "/health" else 401), path
        assert (
            unauthenticated_client.get("/info", headers={"Authorization": "Bearer é"}).status_code
            == 401
        )
        assert unauthenticated_client.get("/page/%2e%2e/app.py").status_code == 404
    assert api.get_json("/info")["can_edit"]


@pytest.mark.parametrize(
    ("options", "token", "expected_reason"),
    [
        ({"token": "all", "ask_token": "ask"}, "ask", "can ask, but not edit"),
        ({"token": "all", "read_only": True}, "all", "read-only"),
    ],
)
def test_read_only_access_forbids_only_mutating_routes(
    start_server, options, token, expected_reason
):
    with ApiClient(start_server(**options).base_url, token) as api:
        info = api.get_json("/info")
        assert (info["can_edit"], expected_reason in info["why_not"]) == (False, True)
        non_mutating_paths = {"/ask", "/identify", "/spot", "/preview", "/v1/chat/completions"}
        for method, path in list_operations(api):
            is_forbidden = api.request(method, path).status_code == 403
            is_mutating = method != "GET" and path not in non_mutating_paths
            is_owner_only = token == "ask" and path in ("/export", "/join")
            assert is_forbidden == (is_mutating or is_owner_only), path
        assert api.ask().ok
        assert get_error(api.post("/facts", json=MUG_FACT)) == (403, info["why_not"])


def test_oversized_body_returns_413_before_upload_completes(start_server):
    api = start_server(upload_bytes=20_000, body_bytes=1000)
    form_head = "POST /ask HTTP/1.1\r\nContent-Type: multipart/form-data; boundary=b"
    form_part = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
    chunk = b"%x\r\n%s\r\n" % (20_001, form_part.ljust(20_001))
    assert send_incomplete_request(api, f"{form_head}\r\nContent-Length: 20001") == "HTTP/1.1 413"
    assert (
        send_incomplete_request(api, f"{form_head}\r\nTransfer-Encoding: chunked", chunk)
        == "HTTP/1.1 413"
    )
    assert "0.02 MB" in get_error(api.ask(image=bytes(5_000_000)))[1]
    assert api.post("/facts", json=MUG_FACT | {"object": "a" * 1000}).status_code == 413
    assert api.ask().ok


def test_stalled_upload_times_out_and_releases_slot(start_server):
    api = start_server(questions=1, silence_seconds=0.2)
    request_head = "POST /v1/chat/completions HTTP/1.1\r\nContent-Length: 9"
    assert send_incomplete_request(api, request_head) == "HTTP/1.1 408"
    assert api.ask().ok


def test_page_and_docs_load_no_external_assets(api):
    policy = api.get("/").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; script-src 'self'; style-src 'self';")
    assert api.get("/page/index.html").headers["Content-Security-Policy"] == policy
    docs_html = api.get("/docs").text
    asset_paths = re.findall(r'(?:src|href)="([^"]+)"', docs_html)
    assert [api.get(path).status_code for path in asset_paths] == [200] * 3
    assert "//" not in docs_html
