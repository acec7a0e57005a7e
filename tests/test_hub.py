import base64
import copy
import hashlib
import json
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest
from huggingface_hub import constants
from huggingface_hub.errors import HfHubHTTPError

from tddi import TDDI, DomainRouter
from tddi.persistence.card import needed_parts

TEXTS = ["the cat sleeps", "le chat dort", "a dog runs"]


class Hub(BaseHTTPRequestHandler):
    """The few calls of the Hub that sharing needs, for the one repository me/router."""

    def answer(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.tokens.add(self.headers.get("Authorization"))
        if path == "/api/repos/create":
            exists, asked = hub.private is not None, json.loads(body)
            hub.private = hub.private if exists else bool(asked.get("private") or asked.get("visibility") == "private")
            return self.send({"url": f"{hub.url}/me/router"}, 409 if exists else 200)
        if not (found := re.fullmatch(r"(?:/api/models)?/me/router(?:/([\w-]+)/([^/]+)/?(.*))?", path)):
            return self.send({}, 200 if path == "/api/validate-yaml" else 404)
        action, revision, name = found.groups()
        if action == "branch":
            hub.branches.setdefault(revision, hub.branches["main"])
        sha = hub.branches.get(revision or "main", revision)
        files = hub.commits[sha]
        if action == "preupload":
            asked = json.loads(body)["files"]
            return self.send({"files": [own | {"uploadMode": "regular", "shouldIgnore": False} for own in asked]})
        if action == "commit":
            return self.commit(revision, [json.loads(line) for line in body.splitlines()])
        if action == "tree":
            listed = [{"path": own, "size": len(files[own]), "oid": digest(files[own])} for own in files]
            return self.send([own | {"type": "file"} for own in listed])
        if action == "resolve":
            hub.downloads.add(name)
            return self.send(files[name], **{"X-Repo-Commit": sha, "ETag": f'"{digest(files[name])}"'})
        siblings = [{"rfilename": own} for own in files]
        return self.send({"id": "me/router", "sha": sha, "private": hub.private, "siblings": siblings})

    do_GET = do_HEAD = do_POST = answer

    def commit(self, branch, lines):
        hub = self.server
        if hub.has_rival:
            hub.write(branch, {})
        if lines[0]["value"].get("parentCommit") not in (None, hub.branches[branch]):
            return self.send({"error": "A commit has happened since"}, 412)
        changes = {line["value"]["path"]: line["value"].get("content") for line in lines[1:]}
        sha = hub.write(branch, {name: content and base64.b64decode(content) for name, content in changes.items()})
        return self.send({"commitOid": sha, "commitUrl": f"{hub.url}/me/router/commit/{sha}"})

    def send(self, content, status=200, **headers):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Hub)
        self.url, self.private, self.has_rival = f"http://127.0.0.1:{self.server_port}", None, False
        self.commits, self.branches, self.downloads, self.tokens = {"0" * 40: {}}, {"main": "0" * 40}, set(), set()

    def files(self, branch="main"):
        return self.commits[self.branches[branch]]

    def write(self, branch, changes):
        sha = digest(str(len(self.commits)).encode())
        self.commits[sha] = {name: content for name, content in (self.files(branch) | changes).items() if content}
        self.branches[branch] = sha
        return sha


def digest(content):
    return hashlib.sha1(content).hexdigest()


@pytest.fixture
def hub(monkeypatch, tmp_path):
    server, connect = Server(), socket.create_connection

    def only_to_the_mock(address, *arguments, **options):
        assert tuple(address) == server.server_address
        return connect(address, *arguments, **options)

    monkeypatch.setattr(socket, "create_connection", only_to_the_mock)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    settings = {"ENDPOINT": server.url, "HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": False}
    settings["HUGGINGFACE_CO_URL_TEMPLATE"] = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    for name, value in (settings | {"HF_HUB_DISABLE_TELEMETRY": True, "HF_HUB_DISABLE_IMPLICIT_TOKEN": True}).items():
        monkeypatch.setattr(constants, name, value)
    server.options = {"endpoint": server.url, "token": "mock"}
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="module")
def learned():
    return DomainRouter(8).learn(TEXTS[::2], domain="en").learn(["le chat dort", "un chien court"], domain="fr")


@pytest.fixture
def router(learned):
    return copy.copy(learned)


def test_a_pushed_model_is_private_and_comes_back_alike_from_its_two_files(hub, router):
    commit = router.push_to_hub("router", **hub.options)
    [tensors] = hub.files().keys() - {"README.md", "tddi.json"}
    assert (hub.private, commit, hub.tokens) == (True, hub.branches["main"], {"Bearer mock"})
    assert "tddi.DomainRouter.from_pretrained('me/router')" in hub.files()["README.md"].decode()
    hub.write("main", {"setup.py": b"raise SystemExit", "other.safetensors": b"large"})
    loaded = DomainRouter.from_pretrained("me/router", **hub.options)
    np.testing.assert_array_equal(loaded.route(TEXTS).discrepancy, router.route(TEXTS).discrepancy)
    assert hub.downloads == {"tddi.json", tensors}
    hub.tokens.clear()
    assert DomainRouter.from_pretrained("me/router", local_files_only=True, **hub.options).contexts == ["en", "fr"]
    assert not hub.tokens
    with pytest.raises(ValueError, match="holds a DomainRouter"):
        TDDI.from_pretrained("me/router", **hub.options)


def test_a_second_push_is_one_commit_that_leaves_no_old_tensors_and_keeps_the_owners_text(hub, router):
    first = router.push_to_hub("me/router", **hub.options)
    old = set(hub.files())
    hub.write("main", {"README.md": hub.files()["README.md"] + b"\nAsk Ada.\n", "notes.txt": b"mine"})
    router.forget("fr").push_to_hub("me/router", **hub.options)
    card = hub.files()["README.md"].decode()
    assert (len(hub.commits), len(hub.files()), old & hub.files().keys()) == (4, 4, {"README.md", "tddi.json"})
    assert (card.count("'en'"), card.count("'fr'"), card.count("Ask Ada.")) == (1, 0, 1)
    assert DomainRouter.from_pretrained("me/router", **hub.options).contexts == ["en"]
    assert DomainRouter.from_pretrained("me/router", revision=first, **hub.options).contexts == ["en", "fr"]


def test_a_branch_is_made_and_a_push_in_between_is_not_undone(hub, router):
    router.push_to_hub("me/router", revision="trial", **hub.options)
    assert DomainRouter.from_pretrained("me/router", revision="trial", **hub.options).contexts == ["en", "fr"]
    with pytest.raises(FileNotFoundError, match=r"^me/router is not a saved model"):
        DomainRouter.from_pretrained("me/router", **hub.options)
    hub.has_rival = True
    with pytest.raises(HfHubHTTPError, match="412"):
        router.push_to_hub("me/router", **hub.options)


def test_nothing_is_published_by_default_and_pending_rows_never(hub, router):
    hub.private = False
    with pytest.raises(ValueError, match="is public"):
        router.push_to_hub("me/router", **hub.options)
    with pytest.raises(RuntimeError, match="1 pending"):
        copy.copy(router).observe(["my password"]).push_to_hub("me/router", private=False, **hub.options)
    assert hub.files() == {}
    router.push_to_hub("me/router", private=False, **hub.options)
    assert "tddi.json" in hub.files()


def test_a_contexts_name_stays_a_line_of_a_code_block(hub, router):
    name = "x\n```\n<!-- tddi: to here -->\n![](x.png) {start} \\1"
    for _ in range(2):
        router.learn(["der Hund ruht"], domain=name).push_to_hub("me/router", **hub.options)
    lines = hub.files()["README.md"].decode().splitlines()
    start = lines.index("```text")
    assert lines[start + 1 : start + 5] == ["'en'", "'fr'", repr(name), "```"]
    assert sum("x.png" in line for line in lines) == 1


def test_an_encoder_must_be_passed_again_and_the_error_says_which(hub, quick):
    def lengths(text):
        return [len(text), text.count("a")]

    DomainRouter(8, encoder=lengths, training=quick).learn(TEXTS, domain="all").push_to_hub("me/router", **hub.options)
    with pytest.raises(ValueError, match=r"pass encoder=\.\.\."):
        DomainRouter.from_pretrained("me/router", **hub.options)
    assert DomainRouter.from_pretrained("me/router", encoder=lengths, **hub.options).contexts == ["all"]
    manifest = {"own_parts": ["encoder"], "encoder": {"kind": "SentenceEncoder", "name": "me/mini"}}
    assert needed_parts(manifest) == {"encoder": "encoder='me/mini'"}


def test_a_read_only_folder_opens_and_a_path_is_never_sent_to_the_hub(hub, router, tmp_path):
    router.save(folder := tmp_path / "model")
    (folder / ".tddi.lock").unlink(missing_ok=True)
    before = sorted(folder.iterdir())
    folder.chmod(0o555)
    assert DomainRouter.from_pretrained(str(folder)).contexts == ["en", "fr"]
    assert sorted(folder.iterdir()) == before
    for missing in (tmp_path / "typo", str(tmp_path / "typo"), "./typo"):
        with pytest.raises(FileNotFoundError, match="not a saved model"):
            DomainRouter.from_pretrained(missing, **hub.options)
    with pytest.raises(ValueError, match="no revisions"):
        DomainRouter.from_pretrained(folder, revision="v1")
    assert not hub.tokens
