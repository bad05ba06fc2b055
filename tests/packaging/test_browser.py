"""The example page, in headless Chromium."""

import functools
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.product import ONNXCC, ROOT, Need, run

# Its sandbox refuses to start as root, and it gets no names but the test's own server.
CHROMIUM = [
    "chromium",
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--virtual-time-budget=20000",
    "--dump-dom",
]


def test_the_page_reads_its_drawing(tmp_path: Path, need: Need) -> None:
    need("clang", "chromium")
    run("env", f"ONNXCC={ONNXCC}", ROOT / "examples/browser/build.sh", cwd=tmp_path)
    files = functools.partial(SimpleHTTPRequestHandler, directory=str(tmp_path))
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = run(
            *CHROMIUM, f"--user-data-dir={tmp_path}/profile", f"http://127.0.0.1:{server.server_port}/"
        )
        server.shutdown()
    assert re.findall(r"<output>(This is a \d|.*)", page) == ["This is a 7"]
