"""Wheels, sdists and npm tarballs made on the spot, and a loopback server to offer them."""

import io
import json
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

#: A build backend that needs nothing from an index. It runs `steps.py`, which may add to `files` and `headers`.
BACKEND = """
import os, zipfile
def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    files, headers, scope = {}, [], {}
    exec(open("steps.py").read(), scope := {"files": files, "headers": headers, "os": os})
    stem = f"{scope['name']}-{scope['version']}"
    headers[:0] = ["Metadata-Version: 2.1", "Name: " + scope["name"], "Version: " + scope["version"]]
    files[stem + ".dist-info/METADATA"] = "\\n".join(headers) + "\\n"
    files[stem + ".dist-info/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
    files[stem + ".dist-info/RECORD"] = "".join(name + ",,\\n" for name in files)
    with zipfile.ZipFile(os.path.join(wheel_directory, stem + "-py3-none-any.whl"), "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return stem + "-py3-none-any.whl"
"""
BUILD_SYSTEM = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def wheel(folder, name, version, *headers, files=None, description=""):
    info = f"{name}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *headers, "", description]
    content = {f"{name}.py": f"VERSION = {version!r}\n", **(files or {}), f"{info}/METADATA": "\n".join(lines)}
    content[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    content[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in content)
    with zipfile.ZipFile(path := folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for member, text in content.items():
            archive.writestr(member, text)
    return path


def tarball(top, files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"{top}/{name}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def sdist(folder, name, version, steps="", files=None):
    steps = f"name, version = {name!r}, {version!r}\nfiles[name + '.py'] = f'VERSION = {{version!r}}'\n{steps}"
    content = {"pyproject.toml": BUILD_SYSTEM, "backend.py": BACKEND, "steps.py": steps, **(files or {})}
    (folder / f"{name}-{version}.tar.gz").write_bytes(tarball(f"{name}-{version}", content))


def publish(server, name, version, files=None, **fields):
    """Add a package to a server that plays npm's registry."""
    manifest = {"name": name, "version": version, **fields}
    content = {"package.json": json.dumps(manifest), "index.js": f"exports.version = '{version}'", **(files or {})}
    server.pages[path := f"/{name}/-/{name}-{version}.tgz"] = tarball("package", content)
    listing = json.loads(server.pages.get(f"/{name}", b'{"versions": {}}'))
    listing["versions"][version] = manifest | {"dist": {"tarball": server.url + path}}
    server.pages[f"/{name}"] = json.dumps(listing | {"name": name, "dist-tags": {"latest": version}}).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers.get("Authorization")))
        page = self.server.pages.get(self.path, 404)
        self.send_response(200 if isinstance(page, bytes) else 302 if isinstance(page, str) else page)
        body = page if isinstance(page, bytes) else b""
        self.send_header("Location", page if isinstance(page, str) else "")
        self.send_header("Content-Type", "text/html" if self.path.endswith("/") else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def serving():
    """Each of its `pages` is bytes, a status, or a path to redirect to."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.pages, server.asked, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
