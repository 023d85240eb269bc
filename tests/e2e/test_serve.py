"""`kordon serve` through E2B's own package. The assertions of each scenario are in tests/clients/serve.mjs."""

from datetime import datetime, timedelta, timezone

from layers import Image, base_layer, entry, folder, layout_files, tar, tar_of
from outside import Server
from serving import ServerTest
from support import wait_until


class Features(ServerTest):
    def test_sandboxes_are_created_listed_measured_and_ended(self) -> None:
        self.serve("--memory", "256m")
        self.sdk("sandboxes")
        self.assertEqual(list(self.sandboxes.iterdir()), [])

    def test_a_paused_sandbox_keeps_its_commands_and_outlasts_its_deadline(self) -> None:
        self.serve()
        self.sdk("pausing")

    def test_snapshots_and_forks_keep_processes_and_files(self) -> None:
        self.serve()
        self.sdk("copies")

    def test_a_template_is_an_image_that_the_server_names(self) -> None:
        layer = tar(entry("note", "image\n"), folder("srv"), folder("home/app", uid=1000, gid=1000))
        path = self.project / "app.tar"
        path.write_bytes(tar_of(layout_files(app=Image(base_layer(), layer, User="app", WorkingDir="/srv"))))
        self.serve("--template", "app=app.tar")
        self.sdk("images", layout=str(path))

    def test_commands_stream_take_input_and_are_killed(self) -> None:
        self.become_ordinary_user()
        self.serve()
        self.sdk("commands")

    def test_ptys(self) -> None:
        self.serve()
        self.sdk("terminals")

    def test_files(self) -> None:
        self.serve("--disk", "32m")
        self.sdk("files", home=str(self.home))
        self.assertFalse((self.home / "signed").exists())

    def test_watching(self) -> None:
        self.serve()
        self.sdk("watching")

    def test_guest_ports_are_apart_from_the_api(self) -> None:
        self.serve()
        self.sdk("ports")

    def test_network_rules_narrow_the_servers_and_never_widen_them(self) -> None:
        port, other = Server(self).port, Server(self).port
        self.serve("--allow", f"*.svc.test:{port}", "--allow", f"127.0.0.1:{port}", "--deny", "admin.svc.test",
                   *(f"--add-host={name}.svc.test:127.0.0.1" for name in ("a", "b", "admin")))
        self.sdk("network", port=port, otherPort=other)

    def test_no_request_raises_the_servers_limits(self) -> None:
        self.env["HOSTS_OWN"] = "private"
        self.serve("--timeout", "10m", "--user", "12345", "--max-output", "1k", "--max-sandboxes", "2",
                   "--max-snapshots", "1", "--env", "E2B_API_KEY")
        deadline = datetime.fromisoformat(self.state(self.sdk("ceiling"))["deadline"][:19] + "+00:00")
        self.assertLessEqual(deadline, datetime.now(timezone.utc) + timedelta(minutes=10))

    def test_what_is_not_supported_says_so(self) -> None:
        self.serve()
        self.sdk("unsupported", port=Server(self).port)

    def test_sandboxes_commands_and_snapshots_outlive_the_server(self) -> None:
        self.serve()
        made = self.sdk("beforeRestart")
        self.server.kill()
        self.server.wait()
        self.inside("touch /tmp/go", name=made["id"])
        wait_until(lambda: self.kordon("exec", made["id"], "test", "-e", "/tmp/said").returncode == 0,
                   "the command has written with no server there")
        self.serve()
        self.sdk("afterRestart", **made)
