"""Access control and request size limits."""

import os
import re
import shutil
import socket
import subprocess
import sys

import pytest
from serving import ServiceClient

from trafficopt.core.errors import InputError
from trafficopt.service.peers import find_client_uid
from trafficopt.service.server import run_server

TOKEN = "a-token-that-is-long-enough"


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.example"},
        {"Host": "localhost@rebound.example"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_middleware_rejects_other_hosts_and_origins(server, headers):
    assert server.get("/api/jobs", headers=headers).status_code == 403
    assert server.post("/api/scenarios", data={"city": "florence-sketch"}, headers=headers).status_code == 403


def test_middleware_accepts_same_origin_and_front_page_links(server):
    assert server.get("/api/jobs", headers={"Origin": server.url.rstrip("/")}).is_success
    page = server.get("/", headers={"Sec-Fetch-Site": "cross-site", "Host": "localhost:8000"})
    assert page.is_success
    assert "default-src 'none'; script-src 'self';" in page.headers["content-security-policy"]
    assert server.get("/docs").status_code == 404


def test_middleware_rejects_large_body_with_or_without_content_length(server):
    for content in (b" " * 1_000_001, iter([b" " * 500_001] * 2)):
        response = server.post("/api/jobs/any/validate", content=content, headers={"Content-Type": "application/json"})
        assert (response.status_code, response.json()) == (413, {"detail": "The request exceeds the limit of 1 MB."})
    with socket.create_connection(("127.0.0.1", server.base_url.port)) as connection:
        connection.sendall(b"POST /api/scenarios HTTP/1.1\r\nHost: localhost\r\nContent-Length: 500000001\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.slow
def test_token_protects_all_but_the_front_page(tmp_path):
    with ServiceClient(tmp_path, TRAFFICOPT_TOKEN=TOKEN) as server:
        assert server.get("/").is_success
        assert server.get("/scenarios/any").headers["location"] == "/"
        for path in ("/api/jobs", "/openapi.json", "/static/%2E%2E/api/jobs"):
            assert server.get(path).status_code in (401, 404)
        paths = server.get("/openapi.json", headers={"Authorization": f"Bearer {TOKEN}"}).json()["paths"]
        responses = (server.request(method, re.sub("[{}]", "", path)) for path in paths for method in paths[path])
        assert {response.status_code for response in responses} == {401}
        assert server.post("/api/session", headers={"Authorization": f"Bearer {TOKEN}x"}).status_code == 401
        cookie = server.post("/api/session", headers={"Authorization": f"Bearer {TOKEN}"}).headers["set-cookie"]
        assert ("HttpOnly" in cookie, "SameSite=strict" in cookie, TOKEN in cookie) == (True, True, False)
        assert server.get("/api/jobs").json() == []


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"host": "0.0.0.0"}, "so set TRAFFICOPT_TOKEN"),
        ({"host": ""}, "so set TRAFFICOPT_TOKEN"),
        ({"allowed_hosts": ["planning.example"]}, "so set TRAFFICOPT_TOKEN"),
        ({"token": "short"}, "16 or more"),
        ({}, "Another server is using"),
    ],
)
def test_run_server_rejects_unsafe_options(server, overrides, expected_message):
    options = {
        "host": "127.0.0.1",
        "port": 0,
        "allowed_hosts": [],
        "token": "",
        "allow_download": False,
        "workers": None,
    }
    with pytest.raises(InputError, match=expected_message):
        run_server(server.data_directory, **options | overrides)


@pytest.mark.skipif(sys.platform != "linux" or os.getuid() or not shutil.which("curl"), reason="needs root and curl")
@pytest.mark.parametrize(("uid", "expected"), [(0, "200"), (65534, "403")])
def test_server_without_token_rejects_another_local_user(server, uid, expected):
    command = ["curl", "-s", "--noproxy", "*", "-o", os.devnull, "-w", "%{http_code}", f"{server.url}api/jobs"]
    command += ["-H", "X-Forwarded-For: 127.0.0.1"]
    assert subprocess.run(command, user=uid, cwd="/", capture_output=True, text=True).stdout == expected


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc/net")
def test_find_client_uid_matches_both_endpoints():
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()) as client:
        assert find_client_uid(client.getsockname(), listener.getsockname()) == os.getuid()
        assert find_client_uid(client.getsockname(), ("127.0.0.1", 0)) is None
