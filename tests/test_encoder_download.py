"""Download errors of builtin-large's encoder, from a mock hub on the loopback address."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from xparse.archives.large_encoder import DIRECTORY_VARIABLE, REVISION

TOKEN = "hf_secret"


class MockHubHandler(BaseHTTPRequestHandler):
    """Responds with the server's `status_code`, and closes the connection before any body."""

    def do_HEAD(self):
        self.server.request_headers.append(str(self.headers))
        self.send_response(self.server.status_code)
        self.send_header("X-Repo-Commit", REVISION)
        self.send_header("ETag", '"abc"')
        self.send_header("Content-Length", "1000")
        self.end_headers()

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.request_headers = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("status_code", "expected_message"),
    [(403, "HTTP 403"), (404, "HTTP 404"), (200, "0 bytes")],
    ids=["forbidden", "missing", "dropped"],
)
def test_failed_download_reports_the_error_and_sends_no_token(
    status_code, expected_message, hub, tmp_path
):
    hub.status_code = status_code
    environment = {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HOME": str(tmp_path),
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        "HF_TOKEN": TOKEN,
    } | {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
    command = [sys.executable, "-m", "xparse", "parse", "--text", "--model", "builtin-large"]
    result = subprocess.run(command, env=environment, input="", capture_output=True, text=True)
    [error] = result.stderr.splitlines()
    assert result.returncode == 1
    assert error.startswith("xparse: builtin-large: could not download the encoder")
    for expected in (expected_message, "HF_ENDPOINT", DIRECTORY_VARIABLE):
        assert expected in error
    assert hub.request_headers
    assert TOKEN not in "".join(hub.request_headers)
