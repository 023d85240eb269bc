"""Pulls from registries that the tests start on loopback."""

import json
import os
import pty
import shutil
import subprocess
import threading
import unittest
from pathlib import Path

from layers import Image, ImageTest, entry, gzipped, tar
from registry import Registry, basic
from support import PATIENCE, descendants, process_state, wait_until, write

LARGE = tar(entry("large", bytes(range(256)) * 1000))
HALF = len(LARGE) // 2


class RegistryTest(ImageTest):
    def setUp(self):
        super().setUp()
        self.registry = Registry(self)
        self.image = Image(LARGE)
        self.layer = self.image.layers[0]
        self.ref = self.registry.push(self.image)

    def assert_pulls(self, ref=None):
        self.succeed("pull", ref or self.ref)
        self.assertEqual(self.files_in(self.image), ["large"])

    def on_layer(self, action):
        """Has `action` answer the requests for the layer, until it returns False."""
        self.registry.intercept = lambda request: (request.path.endswith(self.layer["digest"])
                                                   and action(request) is not False)

    def docker_config(self, **config):
        write(self.home / ".docker/config.json", json.dumps(config))

    def log_in(self, login):
        self.docker_config(auths={"other.example": {"auth": "eDp5"},
                                  f"https://{self.registry.host}/v1/": {"auth": basic(login).split()[1]}})


class Pulling(RegistryTest):
    def test_by_tag_by_digest_and_through_an_index(self):
        foreign = Image(tar(entry("other")), architecture="arm64")
        self.registry.push(self.image.behind_index(foreign))
        for ref in (self.ref, self.ref.removesuffix(":latest"), f"docker://{self.ref}@{self.image.top['digest']}"):
            self.assert_pulls(ref)
        self.assertEqual([len(self.registry.requests_for(part)) for part in (self.layer, foreign.top)], [1, 0])

    def test_images_share_their_layers_and_a_damaged_one_is_fetched_again(self):
        self.assert_pulls()
        self.succeed("pull", self.registry.push(Image(LARGE, tar(entry("two"))), "2"))
        self.assertEqual(len(self.registry.requests_for(self.layer)), 1)
        write(self.store / "blobs" / self.layer["digest"].replace(":", "/"), "rot")
        self.succeed("pull", self.registry.push(Image(LARGE, tar(entry("three"))), "3"))
        self.assertEqual(len(self.registry.requests_for(self.layer)), 2)

    def test_every_digest_is_checked(self):
        for part in (lambda image: image.top, lambda image: image.config, lambda image: image.layers[0]):
            image = Image(LARGE, compress=gzipped)
            self.assert_refused(self.registry.push(image.damage(part(image))), "digest", part(image)["digest"])
        self.registry.blobs[self.image.top["digest"]] += b" "
        self.assert_refused(f"{self.ref}@{self.image.top['digest']}", "digest")
        self.assertEqual(list(self.store.glob("blobs/*/*.partial")), [])

    def test_answers_that_are_too_long_are_cut_off(self):
        self.on_layer(lambda request: request.reply(200, LARGE * 2))
        self.assert_refused(self.ref, "longer than its manifest says")
        self.registry.intercept = lambda request: request.reply(200, bytes(9 << 20)) or True
        self.assert_refused(self.ref, "too large")

    def test_a_missing_tag_and_a_missing_registry_are_told_apart(self):
        self.assert_refused(f"{self.registry.host}/team/app:none", "not found", r"manifest \x1b unknown")
        self.registry.shutdown()
        self.registry.server_close()
        self.assert_refused(self.ref, self.registry.host, "connect")

    @unittest.skipUnless(shutil.which("openssl"), "needs openssl")
    def test_a_certificate_must_be_trusted(self):
        pem = self.scratch / "registry.pem"
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test", "-keyout", pem,
                        "-addext", "subjectAltName=IP:127.0.0.1", "-out", pem], capture_output=True, check=True)
        ref = Registry(self, pem).push(self.image)
        self.assert_refused(ref, "certificate", "SSL_CERT_FILE")
        self.env["SSL_CERT_FILE"] = str(pem)
        self.assert_pulls(ref)

    def test_a_terminal_gets_a_progress_bar(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        process = self.start("pull", self.ref, stderr=theirs)
        os.close(theirs)
        shown = b""
        while b"is image" not in shown:
            shown += os.read(ours, 4096)
        self.assertEqual(process.wait(PATIENCE), 0)
        self.assertRegex(shown, rb"\r\[=+\] 100% downloading.*\r\[=+\] 100% unpacking")


class Logins(RegistryTest):
    def test_an_anonymous_token_is_only_for_pulling_and_is_renewed(self):
        self.registry.scheme = "Bearer"
        self.on_layer(lambda _: setattr(self.registry, "token", "renewed") or False)
        self.assert_pulls()
        self.assertEqual([path for path, _ in self.registry.log if path.startswith("/token")],
                         ["/token?service=a%2C%20b&scope=repository%3Ateam%2Fapp%3Apull"] * 2)

    def test_credentials_come_from_dockers_config(self):
        self.registry.login = "me:pass:word"
        for self.registry.scheme in ("Basic", "Bearer"):
            self.docker_config()
            self.assert_refused(self.ref, "denied", f"docker login {self.registry.host}")
            self.log_in("me:wrong")
            self.assert_refused(self.ref, "denied to your credentials")
            self.log_in(self.registry.login)
            self.assert_pulls()

    def test_credential_helpers_and_identity_tokens(self):
        self.registry.scheme, self.registry.login = "Bearer", "me:secret"
        answer = json.dumps({"Username": "me", "Secret": "secret"})
        script = f"""#!/bin/sh\n[ "$1 $(cat)" = "get {self.registry.host}" ] && echo '{answer}'\n"""
        self.env["PATH"] += f":{write(self.scratch / 'tools/docker-credential-test', script, 0o755).parent}"
        self.docker_config(credsStore="missing", credHelpers={self.registry.host: "test"})
        self.assert_pulls()
        self.registry.login = "refreshing"
        self.docker_config(auths={self.registry.host: {"identitytoken": "refreshing"}})
        self.assert_pulls()

    def test_a_redirect_to_another_server_gets_no_token_and_cannot_ask_for_a_login(self):
        self.registry.scheme, self.registry.login = "Bearer", "me:secret"
        self.log_in(self.registry.login)
        mirror = Registry(self)
        mirror.push(self.image)
        self.on_layer(lambda request: request.reply(307, b"moved", Location=mirror.url + request.path))
        mirror.scheme = "Bearer"
        self.assert_refused(self.ref, "401")
        mirror.scheme = None
        self.assert_pulls()
        self.assertEqual([headers["Authorization"] for _, headers in mirror.log], [None, None])

    def test_redirects_are_bounded_and_stay_with_http(self):
        self.on_layer(lambda request: request.reply(302, Location=request.path))
        self.assert_refused(self.ref, "redirects more than")
        self.on_layer(lambda request: request.reply(302, Location=f"ftp://{self.registry.host}/"))
        self.assert_refused(self.ref, "needs HTTPS")


class Interruptions(RegistryTest):
    def stall_halfway(self):
        """Starts a pull, and returns once it has half of the layer. Setting `self.go_on` sends the rest."""
        self.go_on = threading.Event()
        self.addCleanup(self.go_on.set)

        def stall(request):
            self.on_layer(lambda _: False)
            request.reply(200, LARGE[:HALF], len(LARGE))
            self.go_on.wait()
            request.wfile.write(LARGE[HALF:])

        self.on_layer(stall)
        process = self.start("pull", self.ref)
        self.partial = self.store / "blobs" / f"{self.layer['digest'].replace(':', '/')}.partial"
        wait_until(lambda: self.partial.exists() and self.partial.stat().st_size == HALF, "half of it has come")
        return process

    def kill_halfway(self):
        process = self.stall_halfway()
        helper, = descendants(process.pid)
        process.kill()
        wait_until(lambda: not process_state(helper), "the helper has ended too")

    def ranges(self):
        return [headers["Range"] for headers in self.registry.requests_for(self.layer)]

    def test_a_killed_pull_goes_on_where_it_was(self):
        self.kill_halfway()
        self.assertEqual(self.listed(), {})
        self.assert_pulls()
        self.assertEqual(self.ranges(), [None, f"bytes={HALF}-"])

    def test_a_damaged_partial_file_is_started_again(self):
        self.kill_halfway()
        self.partial.write_text("rot")
        self.assert_pulls()
        self.assertEqual(self.ranges(), [None, "bytes=3-", None])

    def test_prune_clears_what_a_killed_pull_left(self):
        self.kill_halfway()
        self.succeed("images", "prune")
        self.assertEqual([*self.store.glob("blobs/*/*"), *self.store.glob("drafts/*")], [])

    def test_passing_faults_are_tried_again_even_if_ranges_are_not_served(self):
        answers = iter([(503,), (200, LARGE[:HALF], len(LARGE)), (200, LARGE)])
        self.on_layer(lambda request: request.reply(*next(answers)))
        self.assert_pulls()

    def test_pulls_at_once_download_a_layer_once(self):
        processes = [self.stall_halfway()]
        other = Image(LARGE, tar(entry("more")))
        processes += [self.start("pull", ref) for ref in (self.ref, self.registry.push(other, "2"))]
        wait_until(lambda: self.registry.requests_for(other.config), "the other image is under way")
        processes.append(self.start("images", "prune", "--dangling"))
        self.go_on.set()
        for process in processes:
            self.assertEqual((process.communicate(timeout=PATIENCE), process.returncode), (("", ""), 0))
        self.assertEqual((self.ranges(), set(self.listed())), ([None], {self.image.id, other.id}))

    def test_the_helper_is_confined(self):
        helper, = descendants(self.stall_halfway().pid)
        self.assertRegex(Path(f"/proc/{helper}/status").read_text(), r"NoNewPrivs:\s+1\nSeccomp:\s+2")
