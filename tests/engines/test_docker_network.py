"""Under Docker: published ports, and containers that reach each other."""

import hashlib
import os

from dockerd import DockerTest, docker
from tests.rigs.inside import WAITER, output

SERVER = f"httpd -h /www && {{ {WAITER}; }}"


class Network(DockerTest):
    def test_a_published_port_is_reached_by_proxy_and_by_nat(self):
        self.start("-p", "80", script=SERVER)
        port = docker("port", self.name, "80").split()[0].rpartition(":")[2]
        for address in ("127.0.0.1", "192.0.2.1"):
            self.assertEqual(output("busybox", "wget", "-qO-", f"http://{address}:{port}/"), "served\n")

    def test_a_peer_on_a_user_network_is_reached_by_name(self):
        contents = os.urandom(4 << 20)
        (self.scratch / "large").write_bytes(contents)
        docker("network", "create", self.name)
        self.start(f"--network={self.name}", "--network-alias=web", "-v", f"{self.scratch}:/www", script=SERVER)
        printed = self.shell("wget -q http://web/large; sha256sum large", f"--network={self.name}")
        self.assertEqual(printed.split()[0], hashlib.sha256(contents).hexdigest())

    def test_without_a_network_there_is_only_loopback(self):
        self.assertEqual(self.shell("httpd -h /www; wget -qO- http://127.0.0.1/; ! wget -qO- http://192.0.2.1/ 2>&1",
                                    "--network=none"),
                         "served\nwget: can't connect to remote host (192.0.2.1): Network is unreachable\n")
