"""Dataset downloads, from an HTTP server that each test starts on 127.0.0.1."""

import io
import random
import stat
import subprocess
import sys
import tarfile
import threading
import time
import zipfile
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import filelock
import pytest
import typer
from disk_stubs import simulate_full_disk
from typer.testing import CliRunner

from vkmn.cli.commands import download as download_command
from vkmn.datasets.downloads import archives, http_client, installer
from vkmn.datasets.downloads.installer import download_remote_file
from vkmn.datasets.downloads.sources import DATASET_SOURCES, DatasetSource, RemoteFile
from vkmn.utils.errors import VkmnError

ORIGINAL_BYTES, CHANGED_BYTES = (random.Random(seed).randbytes(100_000) for seed in (0, 1))


class RangeRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.range_headers.append(self.headers["Range"])
        body = server.files.get(self.path[1:])
        if server.error_statuses or body is None:
            self.send_error(server.error_statuses.pop(0) if server.error_statuses else 404)
            return
        version, size = f'"{zlib.crc32(body)}"', len(body)
        headers = {server.version_header: version, "Content-Type": server.content_type}
        status = 200
        is_current_version = server.ignores_if_range or self.headers["If-Range"] == version
        if self.headers["Range"] and is_current_version and not server.ignores_range:
            start = int(self.headers["Range"][6:-1]) - server.range_start_shift
            body = body[start:][: server.max_range_bytes]
            status, byte_range = (206, f"{start}-{start + len(body) - 1}") if body else (416, "*")
            headers["Content-Range"] = f"bytes {byte_range}/{size}"
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(
            body[: server.truncation_offsets.pop(0)] if server.truncation_offsets else body
        )
        server.disconnect_event.wait(30)

    def log_message(self, *_):
        pass


class FileServer(ThreadingHTTPServer):
    version_header = "ETag"
    content_type = "application/octet-stream"
    ignores_range = ignores_if_range = False
    range_start_shift = 0
    max_range_bytes = None

    def __init__(self):
        super().__init__(("127.0.0.1", 0), RangeRequestHandler)
        self.files, self.range_headers = {}, []
        self.truncation_offsets, self.error_statuses = [], []  # each consumed by one request
        self.disconnect_event = threading.Event()
        self.disconnect_event.set()

    def add_file(self, name, body, directory_name="set"):
        self.files[name] = body
        return RemoteFile(f"http://127.0.0.1:{self.server_port}/{name}", directory_name)

    def handle_error(self, *_):
        pass  # the client disconnects when it receives an unexpected range


@pytest.fixture(autouse=True)
def file_server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(installer, "DATASET_SOURCES", {})  # so that no test can reach a real URL
    monkeypatch.setattr(http_client, "_RETRY_DELAYS_SECONDS", (0, 0))
    with FileServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server
        server.disconnect_event.set()
        server.shutdown()


def create_zip(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, body in files.items():
            archive.writestr(name, body)
    return buffer.getvalue()


def create_tar(files, member_type=tarfile.REGTYPE):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, body in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.type = len(body), member_type
            archive.addfile(member, io.BytesIO(body))
    return buffer.getvalue()


def read_installed_files(directory):
    """Return the bytes of each installed file by relative path, excluding `.download`."""
    files = (p for p in directory.rglob("*") if p.is_file() and ".download" not in p.parts)
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def create_partial_download(file_server, directory):
    remote_file = file_server.add_file("a.txt", ORIGINAL_BYTES)
    file_server.truncation_offsets = [30_000]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(http_client, "_RETRY_DELAYS_SECONDS", ())
        with pytest.raises(VkmnError, match="connection was interrupted"):
            download_remote_file(remote_file, directory)
    assert read_installed_files(directory) == {}
    file_server.range_headers.clear()
    return remote_file


@pytest.mark.parametrize(
    ("name", "create_archive"), [("a.zip?dl=1", create_zip), ("a.tar.gz", create_tar)]
)
def test_archive_is_extracted_once(file_server, tmp_path, name, create_archive):
    remote_file = file_server.add_file(
        name, create_archive({"./q.json": b"1", "in/a.jpg": b"2", "__MACOSX/q": b""})
    )
    assert download_remote_file(remote_file, tmp_path)
    assert read_installed_files(tmp_path) == {"set/q.json": b"1", "set/in/a.jpg": b"2"}
    assert not (tmp_path / "set/.download" / remote_file.name).exists()
    assert not download_remote_file(remote_file, tmp_path)
    assert len(file_server.range_headers) == 1


def test_reinstall_restores_missing_file_and_preserves_user_files(file_server, tmp_path):
    remote_file = file_server.add_file("a.zip", create_zip({"in/a.jpg": b"2"}))
    download_remote_file(remote_file, tmp_path)
    (tmp_path / "set/in/a.jpg").rename(tmp_path / "set/in/mine.jpg")
    assert download_remote_file(remote_file, tmp_path)
    assert read_installed_files(tmp_path) == {"set/in/a.jpg": b"2", "set/in/mine.jpg": b"2"}


@pytest.mark.parametrize("name", ["q.json", "q.zip"])
def test_conflicting_user_file_is_not_overwritten(file_server, tmp_path, name):
    remote_file = file_server.add_file(
        name, create_zip({"q.json": b"1"}) if name == "q.zip" else b"1"
    )
    (tmp_path / "set").mkdir()
    (tmp_path / "set/q.json").write_bytes(b"2")
    with pytest.raises(VkmnError, match=r"q\.json exists, and differs"):
        download_remote_file(remote_file, tmp_path)
    assert read_installed_files(tmp_path) == {"set/q.json": b"2"}
    (tmp_path / "set/q.json").unlink()
    assert download_remote_file(remote_file, tmp_path)
    assert (read_installed_files(tmp_path), len(file_server.range_headers)) == (
        {"set/q.json": b"1"},
        1,
    )


def test_retries_continue_while_download_progresses(file_server, tmp_path):
    file_server.truncation_offsets, file_server.error_statuses = [10_000] * 4, [503]
    progress = []
    http_client.fetch_file(
        file_server.add_file("a", ORIGINAL_BYTES).url,
        tmp_path / "a",
        lambda *update: progress.append(update),
    )
    assert read_installed_files(tmp_path) == {"a": ORIGINAL_BYTES}
    assert file_server.range_headers == [None, None, *(f"bytes={n}0000-" for n in range(1, 5))]
    assert progress == sorted(progress)
    assert progress[-1] == (100_000, 100_000)


@pytest.mark.parametrize(
    ("server_options", "body", "expected_ranges"),
    [
        ({}, ORIGINAL_BYTES, ["bytes=30000-"]),
        ({"version_header": "Last-Modified"}, ORIGINAL_BYTES, ["bytes=30000-"]),
        ({"max_range_bytes": 50_000}, ORIGINAL_BYTES, ["bytes=30000-", "bytes=80000-"]),
        ({"ignores_range": True}, ORIGINAL_BYTES, ["bytes=30000-"]),
        ({"range_start_shift": 7}, ORIGINAL_BYTES, ["bytes=30000-", None]),
        ({}, CHANGED_BYTES, ["bytes=30000-"]),
        ({"ignores_if_range": True}, CHANGED_BYTES, ["bytes=30000-", None]),
        ({"ignores_if_range": True}, CHANGED_BYTES[:30_000], ["bytes=30000-", None]),
        ({"version_header": "X-Nothing", "ignores_if_range": True}, CHANGED_BYTES, [None]),
    ],
    ids=lambda value: (
        {ORIGINAL_BYTES: "same"}.get(value, "changed") if isinstance(value, bytes) else None
    ),
)
def test_resumed_download_matches_remote_file(
    file_server, tmp_path, server_options, body, expected_ranges
):
    vars(file_server).update(server_options)
    remote_file = create_partial_download(file_server, tmp_path)
    file_server.add_file("a.txt", body)
    download_remote_file(remote_file, tmp_path)
    assert read_installed_files(tmp_path) == {"set/a.txt": body}
    assert file_server.range_headers == expected_ranges


def test_complete_partial_file_is_not_downloaded_again(file_server, tmp_path):
    remote_file = create_partial_download(file_server, tmp_path)
    (tmp_path / "set/.download/a.txt.part").write_bytes(ORIGINAL_BYTES)
    download_remote_file(remote_file, tmp_path)
    assert (read_installed_files(tmp_path), file_server.range_headers) == (
        {"set/a.txt": ORIGINAL_BYTES},
        ["bytes=100000-"],
    )


@pytest.mark.parametrize(
    ("free_bytes", "expected_ranges"),
    [(30_000, [None, "bytes=30000-"]), (150_000, [None])],
    ids=["downloading", "extracting"],
)
def test_full_disk_preserves_installed_files_and_downloaded_bytes(
    file_server, tmp_path, free_bytes, expected_ranges
):
    download_remote_file(file_server.add_file("old.txt", b"1"), tmp_path)
    remote_file = file_server.add_file(
        "a.zip", archive := create_zip({"in/a": b"2", "in/b": ORIGINAL_BYTES})
    )
    file_server.range_headers.clear()
    with (
        simulate_full_disk(tmp_path, free_bytes + len(f'"{zlib.crc32(archive)}"')),
        pytest.raises(VkmnError, match=r"Cannot write a\.zip .*No space left.*retry"),
    ):
        download_remote_file(remote_file, tmp_path)
    assert read_installed_files(tmp_path) == {"set/old.txt": b"1"}
    assert download_remote_file(remote_file, tmp_path)
    assert read_installed_files(tmp_path) == {
        "set/old.txt": b"1",
        "set/in/a": b"2",
        "set/in/b": ORIGINAL_BYTES,
    }
    assert file_server.range_headers == expected_ranges


def test_killed_download_resumes(file_server, tmp_path):
    remote_file = file_server.add_file("a.zip", create_zip({"a": ORIGINAL_BYTES}))
    file_server.truncation_offsets = [60_000]
    file_server.disconnect_event.clear()
    script = (
        "import sys\n"
        "from vkmn.datasets.downloads.installer import Path, RemoteFile, download_remote_file\n"
        "download_remote_file(RemoteFile(sys.argv[1], 'set'), Path(sys.argv[2]))"
    )
    partial_path, deadline = tmp_path / "set/.download/a.zip.part", time.monotonic() + 25
    with subprocess.Popen([sys.executable, "-c", script, remote_file.url, tmp_path]) as process:
        while time.monotonic() < deadline and not (
            partial_path.exists() and partial_path.stat().st_size
        ):
            time.sleep(0.02)
        process.kill()
    file_server.disconnect_event.set()
    partial_size = partial_path.stat().st_size
    assert read_installed_files(tmp_path) == {}
    download_remote_file(remote_file, tmp_path)
    assert (read_installed_files(tmp_path), file_server.range_headers) == (
        {"set/a": ORIGINAL_BYTES},
        [None, f"bytes={partial_size}-"],
    )


@pytest.mark.parametrize(
    ("server_options", "expected_message", "expected_attempts"),
    [
        ({"error_statuses": [404]}, "status 404. If it has moved, save the file as", 1),
        ({"error_statuses": [503] * 9}, "status 503. Check the connection", 3),
        ({"content_type": "text/html; charset=utf-8"}, "a web page instead", 1),
        ({"ignores_range": True, "truncation_offsets": [500] * 9}, "connection was interrupted", 3),
    ],
)
def test_server_errors_install_no_files(
    file_server, tmp_path, server_options, expected_message, expected_attempts
):
    vars(file_server).update(server_options)
    with pytest.raises(VkmnError, match=expected_message):
        download_remote_file(file_server.add_file("a.txt", ORIGINAL_BYTES), tmp_path)
    assert (read_installed_files(tmp_path), len(file_server.range_headers)) == (
        {},
        expected_attempts,
    )


def test_manually_saved_file_skips_download(file_server, tmp_path, write_file):
    write_file("set/.download/a.zip").write_bytes(create_zip({"a": b"1"}))
    download_remote_file(file_server.add_file("a.zip", None), tmp_path)
    assert (read_installed_files(tmp_path), file_server.range_headers) == ({"set/a": b"1"}, [])


@pytest.mark.parametrize(
    ("name", "create_archive"), [("a.zip", create_zip), ("a.tar.gz", create_tar)]
)
@pytest.mark.parametrize("member", ["../../x", "a/../../x", "..\\x", "C:x", "{}/x"])
def test_path_traversal_in_archive_raises(file_server, tmp_path, name, create_archive, member):
    remote_file = file_server.add_file(
        name, create_archive({"fine": b"1", member.format(tmp_path): b"2"})
    )
    with pytest.raises(VkmnError, match="outside the output directory"):
        download_remote_file(remote_file, tmp_path)
    assert read_installed_files(tmp_path) == {}


def create_symlink_zip():
    link = zipfile.ZipInfo("link")
    link.external_attr = stat.S_IFLNK << 16
    return create_zip({link: b"a"})


INVALID_ARCHIVES = {
    "link.zip": (create_symlink_zip(), "a link"),
    "link.tar.gz": (create_tar({"link": b""}, tarfile.SYMTYPE), "a link"),
    "short.zip": (create_zip({"a": ORIGINAL_BYTES})[:-30], "corrupt"),
    "short.tar.gz": (create_tar({"a": ORIGINAL_BYTES})[:-4], "corrupt"),
    "changed.zip": (
        create_zip({"a": b"1", "b": ORIGINAL_BYTES}).replace(ORIGINAL_BYTES, CHANGED_BYTES),
        "corrupt",
    ),
    "empty.zip": (create_zip({}), "empty"),
    "large.zip": (create_zip({"a": ORIGINAL_BYTES, "b": CHANGED_BYTES}), "more than"),
    "many.tar.gz": (create_tar(dict.fromkeys("abcd", b"")), "or 3 files"),
}


@pytest.mark.parametrize("name", INVALID_ARCHIVES)
def test_invalid_archive_raises_and_is_downloaded_again(file_server, tmp_path, monkeypatch, name):
    monkeypatch.setattr(archives, "MAX_EXTRACTED_BYTES", 150_000)
    monkeypatch.setattr(archives, "MAX_FILES", 3)
    body, expected_message = INVALID_ARCHIVES[name]
    with pytest.raises(VkmnError, match=f"Cannot extract {name}: .*{expected_message}"):
        download_remote_file(file_server.add_file(name, body), tmp_path)
    assert read_installed_files(tmp_path) == {}
    create_archive = create_zip if name.endswith("zip") else create_tar
    download_remote_file(file_server.add_file(name, create_archive({"z": b"1"})), tmp_path)
    assert read_installed_files(tmp_path) == {"set/z": b"1"}


def test_progress_bar_is_displayed_on_terminal(file_server, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("FORCE_COLOR", "1")
    download_remote_file(file_server.add_file("a.txt", ORIGINAL_BYTES), tmp_path)
    assert "100.0/100.0 kB" in capsys.readouterr().err


def test_locked_or_invalid_directory_raises(file_server, tmp_path, write_file):
    remote_file = file_server.add_file("a.txt", b"1")
    with (
        filelock.FileLock(write_file("set/.download/lock")),
        pytest.raises(VkmnError, match="Another download"),
    ):
        download_remote_file(remote_file, tmp_path)
    with pytest.raises(VkmnError, match=r"Cannot write a\.txt into"):
        download_remote_file(remote_file, write_file("file"))


def test_command_downloads_images_only_with_photos_flag(file_server, tmp_path):
    files = [file_server.add_file("q.zip", create_zip({"q.json": b"1"}), "ok-vqa")]
    image_archives = [file_server.add_file("val.zip", create_zip({"val/1.jpg": b"2"}), "coco")]
    installer.DATASET_SOURCES["ok-vqa"] = DatasetSource(files, image_archives)
    app = typer.Typer()
    app.command(epilog=download_command.EPILOG)(download_command.download)

    def run_download(*arguments):
        arguments = [*arguments, "--to", str(tmp_path)]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout.splitlines()

    assert run_download("ok-vqa") == [f"q.zip: downloaded to {tmp_path / 'ok-vqa'}"]
    assert run_download("OKVQA", "--photos") == [
        f"q.zip: already in {tmp_path / 'ok-vqa'}",
        f"val.zip: downloaded to {tmp_path / 'coco'}",
    ]
    assert read_installed_files(tmp_path) == {"ok-vqa/q.json": b"1", "coco/val/1.jpg": b"2"}
    with pytest.raises(VkmnError, match=r"no dataset named 'gqa'\. Choose from ok-vqa"):
        run_download("gqa")


def test_datasets_have_separate_directories_and_help_entries():
    for name, source in DATASET_SOURCES.items():
        assert {remote_file.directory_name for remote_file in source.files} == {name}
        assert name in download_command._DATASET_NAMES_HELP
