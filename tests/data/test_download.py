import gzip
import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from lightning_gx.data.download import fetch
from lightning_gx.data.molecules import moleculenet
from lightning_gx.errors import GXError, GXWarning

CONTENT = b"name,p_np,smiles\nethanol,1,CCO\nglycine,0,NCC(=O)O\n"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.requests.append(self.path)
            body = gzip.compress(CONTENT) if self.path.endswith(".gz") else CONTENT
            self.send_response(404 if "absent" in self.path else 200)
            self.send_header("Content-Length", str(len(body) + 100 * ("cut" in self.path)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    httpd = HTTPServer(("127.0.0.1", 0), Handler)
    httpd.requests, httpd.url = [], f"http://127.0.0.1:{httpd.server_port}"
    threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(moleculenet, "BASE_URL", httpd.url)
    yield httpd
    httpd.shutdown()
    httpd.server_close()


def test_a_file_is_downloaded_once(server):
    for _ in range(2):
        assert fetch(f"{server.url}/a.csv", "root", SHA256).read_bytes() == CONTENT
    assert server.requests == ["/a.csv"]


def test_a_gzip_checksum_is_of_the_content(server):
    assert gzip.decompress(fetch(f"{server.url}/a.csv.gz", "root", SHA256).read_bytes()) == CONTENT


@pytest.mark.parametrize(("name", "sha256"), [("a.csv", "0" * 64), ("absent.csv", None), ("cut.csv", None)])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(server, name, sha256):
    with pytest.raises(GXError) as error:
        fetch(f"{server.url}/{name}", "root", sha256)
    assert f"Download {server.url}/{name} yourself and save it as {Path.cwd() / 'root' / name}" in str(error.value)
    assert os.listdir("root") == []


def test_without_a_network_the_error_gives_the_url_and_the_place(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(GXError, match=rf"Download {server.url}/bace\.csv yourself .*root.bace\.csv"):
        moleculenet.BACEDataModule("root").prepare_data()


def test_the_users_own_copy_is_kept_and_flagged(server):
    Path("a.csv").write_text("edited")
    with pytest.warns(GXWarning, match="not the official file"):
        assert fetch(f"{server.url}/a.csv", ".", SHA256).read_text() == "edited"
    assert server.requests == []


def test_a_datamodule_downloads_its_file(server, monkeypatch):
    monkeypatch.setattr(moleculenet.BBBPDataModule, "sha256", SHA256)
    assert moleculenet.BBBPDataModule("root").graphs().graph_id == ["ethanol", "glycine"]
    assert server.requests == ["/BBBP.csv"]
