"""As much of the Hugging Face Hub as uploading and downloading need, on the loopback interface."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlparse

COMMIT = "1" * 40


@contextmanager
def loopback_hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.repos, server.blobs = {}, {}
        # A status with which to refuse each download whose path ends in `outage_of`, or "hang" to answer none.
        server.outage, server.outage_of = None, ""
        server.requests, server.closing = 0, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.env = {
            "HF_ENDPOINT": server.url,
            "HF_TOKEN": "hf_test",
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_ETAG_TIMEOUT": "10",
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, content, status=200, **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(body), "X_Repo_Commit": COMMIT}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def do_PUT(self):
        self.server.blobs[self.path.rpartition("/")[2]] = self.body()
        self.reply({})

    def do_POST(self):
        hub, path, body = self.server, urlparse(self.path).path, self.body()
        if path == "/api/repos/create":
            request = json.loads(body)
            name = f"{request['organization']}/{request['name']}"
            is_private = request.get("private") or request.get("visibility") == "private"
            hub.repos.setdefault(name, {"private": bool(is_private), "files": {}})
            self.reply({"url": f"{hub.url}/{'spaces/' * (request.get('type') == 'space')}{name}"})
        elif "/preupload/" in path:
            files = json.loads(body)["files"]
            modes = {file["path"]: "lfs" if file["path"].endswith(".safetensors") else "regular" for file in files}
            self.reply({"files": [{"path": p, "uploadMode": mode, "shouldIgnore": False} for p, mode in modes.items()]})
        elif path.endswith("/objects/batch"):
            objects = json.loads(body)["objects"]
            self.reply(
                {"objects": [o | {"actions": {"upload": {"href": f"{hub.url}/lfs/{o['oid']}"}}} for o in objects]}
            )
        elif found := re.fullmatch(r"/api/\w+/(.+)/commit/main", path):
            for line in map(json.loads, body.splitlines()):
                if file := line["value"] if line["key"] in ("file", "lfsFile") else None:
                    content = hub.blobs[file["oid"]] if "oid" in file else base64.b64decode(file["content"])
                    hub.repos[found[1]]["files"][file["path"]] = content
            self.reply({"commitUrl": f"{hub.url}/{found[1]}/commit/{COMMIT}", "commitOid": COMMIT})
        else:
            self.reply({})

    def do_GET(self):
        path = urlparse(self.path).path
        name, rest = re.match(r"(?:/api/\w+|/spaces)?/([^/]+/?[^/]*)(.*)", path).groups()
        self.server.requests += name in self.server.repos  # The Hub's library also has errands of its own.
        outage = self.server.outage if path.endswith(self.server.outage_of) else None
        if outage == "hang":
            self.server.closing.wait()
        elif outage:
            self.reply({}, outage)
        elif (repo := self.server.repos.get(name)) is None:
            self.reply({}, 404, X_Error_Code="RepoNotFound")
        elif "token" in repo and self.headers["Authorization"] != f"Bearer {repo['token']}":
            self.reply({}, 401, X_Error_Code="RepoNotFound")
        elif repo.get("gated"):
            self.reply({}, 403, X_Error_Code="GatedRepo")
        elif rest.startswith("/tree"):
            self.reply([{"type": "file", "path": p, "size": len(c), "oid": COMMIT} for p, c in repo["files"].items()])
        elif path.startswith("/api/"):
            siblings = [{"rfilename": file} for file in repo["files"]]
            self.reply({"id": name, "sha": COMMIT, "private": repo["private"], "siblings": siblings})
        elif (content := repo["files"].get(rest.split("/", 3)[3])) is None:
            self.reply({}, 404, X_Error_Code="EntryNotFound")
        else:
            self.reply(content, ETag=f'"{hashlib.sha256(content).hexdigest()}"')

    do_HEAD = do_GET
