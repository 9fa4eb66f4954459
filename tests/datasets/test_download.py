import hashlib
import io
import random
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from uqdet.core.errors import UqdetError
from uqdet.datasets import download
from uqdet.datasets.download import fetch


def archive(seed):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as packed:
        packed.writestr(zipfile.ZipInfo("a.jpg"), random.Random(seed).randbytes(400_000))
    return buffer.getvalue()


OLD, NEW = archive(0), archive(1)


class Handler(BaseHTTPRequestHandler):
    """Answers each request by the next step of the server's script; the last step repeats."""

    def do_GET(self):
        script = self.server.script
        step = script.pop(0) if len(script) > 1 else script[0]
        asked = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(asked)
        body, start = step.get("body", OLD), asked if step.get("ranges", True) else 0
        if "status" in step or start >= len(body):
            return self.send_error(step.get("status", 416))
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body) - start))
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        if "etag" in step:
            self.send_header("ETag", step["etag"])
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body[start:][: step.get("cut")])
        if step.get("stall"):
            self.server.done.wait()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    monkeypatch.setattr(download, "PAUSES", (0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.script, running.starts, running.done = [{}], [], threading.Event()
        running.url, running.target = f"http://127.0.0.1:{running.server_port}/a.zip", tmp_path / "a.zip"
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.done.set()
        running.shutdown()


def fetched(server, *script, checksum=None):
    server.script = list(script)
    fetch(server.url, server.target, checksum)
    return server.target.read_bytes()


def test_a_finished_download_makes_no_more_requests(server):
    assert fetched(server, {}) == fetched(server, {"status": 404}) == OLD
    assert server.starts == [0]


def test_a_connection_that_keeps_breaking_goes_on_where_it_was(server):
    assert fetched(server, {"cut": 100_000}) == OLD
    assert len(server.starts) > 4
    assert server.starts == sorted(set(server.starts))


def test_the_next_run_resumes(server):
    with pytest.raises(UqdetError, match="503"):
        fetched(server, {"cut": 300_000}, {"status": 503})
    assert not server.target.exists()
    assert fetched(server, {}) == OLD
    assert server.starts[-1] > 200_000


def test_the_next_run_resumes_after_a_kill(server):
    server.script = [{"cut": 300_000, "stall": True}]
    code = "import sys, pathlib, uqdet.datasets.download as d; d.fetch(sys.argv[1], pathlib.Path(sys.argv[2]))"
    partial = server.target.with_name("a.zip.partial")
    with subprocess.Popen([sys.executable, "-c", code, server.url, server.target]) as process:
        while not partial.exists() or partial.stat().st_size < 150_000:
            assert process.poll() is None, "the download ended before it could be killed"
            time.sleep(0.005)
        process.kill()
    assert not server.target.exists()
    assert fetched(server, {}) == OLD
    assert server.starts[-1] > 100_000


def test_a_server_that_ignores_ranges(server):
    assert fetched(server, {"cut": 200_000}, {"ranges": False}) == OLD


def test_a_server_that_never_gets_further_is_given_up_on(server):
    with pytest.raises(UqdetError, match="connection was cut"):
        fetched(server, {"cut": 200_000, "ranges": False})


@pytest.mark.parametrize("tags", [({"etag": "1"}, {"etag": "2"}), ({}, {})], ids=["announced", "unannounced"])
def test_a_file_that_changed_in_between(server, tags):
    assert fetched(server, {"cut": 200_000} | tags[0], {"body": NEW} | tags[1]) == NEW


def test_a_file_that_shrank_in_between(server):
    assert fetched(server, {"body": OLD * 3, "cut": 900_000}, {"body": NEW}) == NEW


def test_busy_then_ready(server):
    assert fetched(server, {"status": 503}, {"status": 503}, {}) == OLD


def test_a_server_that_falls_silent_is_named_as_the_cause(server, monkeypatch):
    monkeypatch.setattr(download, "STALL_SECONDS", 0.1)
    monkeypatch.setattr(download, "PAUSES", ())
    with pytest.raises(UqdetError, match=r"sends nothing for 0\.1 s"):
        fetched(server, {"cut": 200_000, "stall": True})


def test_a_stall(server, monkeypatch):
    monkeypatch.setattr(download, "STALL_SECONDS", 0.5)
    assert fetched(server, {"cut": 200_000, "stall": True}, {}) == OLD
    assert server.starts[1] > 0


@pytest.mark.parametrize(
    ("step", "cause"),
    [({"status": 404}, "404"), ({"body": b"\n<!DOCTYPE html>Log in"}, "web page"), ({"body": OLD[:999]}, "whole zip")],
)
def test_what_is_not_the_archive_is_refused_at_once(server, step, cause):
    with pytest.raises(UqdetError, match=f"{cause}.*set this key to its path"):
        fetched(server, step)
    assert (server.starts, server.target.exists()) == ([0], False)
    assert fetched(server, {}) == OLD


def test_a_dead_address_says_how_to_use_a_local_copy(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(UqdetError, match=r"//127.*cannot be reached.*set this key to its path") as error:
        fetch(server.url.replace("//", "//me:secret@"), server.target)
    assert "secret" not in str(error.value)


def test_a_mistyped_checksum_costs_no_second_download(server):
    right = hashlib.md5(OLD).hexdigest()
    with pytest.raises(UqdetError, match=f"has the checksum {right}, not 0000"):
        fetched(server, {}, checksum="0" * 32)
    assert not server.target.exists()
    assert fetched(server, {"status": 404}, checksum=right) == OLD


def test_a_new_checksum_fetches_the_new_file(server):
    fetched(server, {})
    assert fetched(server, {"body": NEW}, checksum=hashlib.sha256(NEW).hexdigest()) == NEW
