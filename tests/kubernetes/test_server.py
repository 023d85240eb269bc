"""The shipped manifest of kordon serve, with an image of BusyBox and this build."""

import re
import shutil
import sys
import tarfile
import unittest
from pathlib import Path

from cluster import SHIPPED, get, kubectl, start_cluster
from tests.rigs.inside import PATIENCE, attempt, containerd_import, output, root_archive, wait_until

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from serving import KEY, Client  # noqa: E402

HELPERS = Path("/usr/local/libexec/kordon")


def kordon_archive() -> str:
    path = shutil.copy(root_archive(), "/tmp/kordon.tar")
    with tarfile.open(path, "a", dereference=True) as archive:
        archive.add("/usr/local/bin/kordon", "bin/kordon")
        archive.add(HELPERS, "libexec/kordon")
        for library in re.findall(r"(/\S+) \(0x", output("ldd", HELPERS / "kordon-serve")):
            archive.add(library)
    return path


class Server(unittest.TestCase):
    def test_the_manifest_serves_sandboxes_through_its_service(self) -> None:
        start_cluster()
        containerd_import(["ctr", "-n", "k8s.io"], "localhost/kordon:1", archive=kordon_archive())
        kubectl("create", "secret", "generic", "kordon", f"--from-literal=key={KEY}")
        kubectl("apply", "-f", SHIPPED / "serve.yaml")
        ready = attempt("kubectl", "rollout", "status", "deploy/kordon", f"--timeout={2 * PATIENCE}s", timeout=None)
        self.assertEqual(ready.returncode, 0, kubectl("describe", "pods") + kubectl("logs", "deploy/kordon"))
        address = get("service", "kordon")["spec"]["clusterIP"]
        wait_until(lambda: attempt("timeout", "1", "bash", "-c", f": </dev/tcp/{address}/7420").returncode == 0,
                   "the Service leads to the pod")
        client = Client(7420, address)
        self.addCleanup(client.connection.close)
        for host in ("kordon:7420", "kordon.default.svc:7420"):
            self.assertEqual(client.send("GET", "/health", None, {"Host": host, "X-API-Key": KEY})[0], 204)
        sandbox = client.create()
        self.assertIn("kordon", client.run(sandbox, "cat", "/proc/version").lower())
        self.assertNotIn(KEY, client.run(sandbox, "env"))
        client.kill(sandbox)
