"""`kordon serve` through E2B's own package. The assertions of each scenario are in tests/clients/serve.mjs."""

import re
import shutil
from datetime import datetime, timedelta, timezone
from pathlib import Path

from clients import client_command
from layers import Image, base_layer, entry, folder, layout_files, tar, tar_of
from outside import Server, read_all
from serving import KEY, Json, ServerTest
from support import wait_until, write

TOP = Path(__file__).resolve().parents[2]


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

    def test_the_example_in_the_docs(self) -> None:
        self.serve()
        client_command("serve.mjs", self.scratch)
        (example,) = re.findall(r"(?s)```typescript\n(.*?)```", (TOP / "docs/api.md").read_text())
        write(self.scratch / "clients/example.mjs", example)
        self.assertEqual(self.node("example.mjs"), "42\nprint(6 * 7)\n")


class Wire(ServerTest):
    """What the npm package has no call for."""

    def test_any_signal_can_be_sent(self) -> None:
        self.serve()
        sandbox = self.client.create()
        peer = self.begin(sandbox, script := "trap 'exit 7' TERM; touch /tmp/ready; sleep 1000 & wait")
        wait_until(lambda: "ready" in self.client.run(sandbox, "ls", "/tmp"), "it has set its trap")
        for name, status in (("SIGNAL_SIGNONE", 400), ("SIGNAL_SIGTERM", 200)):
            self.assertEqual(self.client.call(sandbox, "process.Process/SendSignal",
                                              {"process": {"tag": script}, "signal": name})[0], status)
        self.assertIn(b'"exitCode":7', read_all(peer))

    def test_a_watcher_that_is_polled_as_python_does(self) -> None:
        self.serve()
        sandbox, service = self.client.create(), "filesystem.Filesystem"
        watcher = self.client.call(sandbox, f"{service}/CreateWatcher", {"path": "/tmp"})[1]
        self.client.run(sandbox, "mkdir", "/tmp/new")
        events: list[Json] = []
        wait_until(lambda: events.extend(self.client.call(sandbox, f"{service}/GetWatcherEvents", watcher)[1]["events"])
                   or events, "there is an event")
        self.assertEqual(events, [{"name": "new", "type": "EVENT_TYPE_CREATE"}])
        self.assertEqual([self.client.call(sandbox, f"{service}/{call}", watcher)[0]
                          for call in ("RemoveWatcher", "GetWatcherEvents")], [200, 404])

    def test_the_older_routes_resume_and_refresh(self) -> None:
        self.serve()
        path = f"/sandboxes/{self.client.create(timeout=1000)['sandboxID']}"
        self.assertEqual([self.client.api("POST", f"{path}/{verb}", {})[0]
                          for verb in ("resume", "pause", "refreshes", "resume")], [409, 204, 409, 201])
        before = self.client.api("GET", path)[1]["endAt"]
        self.assertEqual(self.client.api("POST", f"{path}/refreshes", {"duration": 2000})[0], 204)
        self.assertGreater(self.client.api("GET", path)[1]["endAt"], before)

    def test_metrics_are_in_prometheus_format(self) -> None:
        self.serve()
        running, paused = self.client.create(), self.client.create()
        self.begin(running, "sleep 1000")
        for verb in ("snapshots", "pause"):
            self.client.api("POST", f"/sandboxes/{paused['sandboxID']}/{verb}", {})
        self.assertEqual(self.client.send("GET", "/metrics", None, {})[0], 401)
        text = self.client.send("GET", "/metrics", None, {"Authorization": f"Bearer {KEY}"})[1].decode()
        self.assertRegex(text, r'\A(# HELP (\w+) .+\n# TYPE \2 (gauge|counter|summary)\n'
                               r'(\2(_sum|_count)?(\{\w+="\w+"\})? [0-9.]+\n)+)+\Z')
        for line in ('sandboxes{state="running"} 1', 'sandboxes{state="paused"} 1', "commands 1", "snapshots 1",
                     "sandbox_creation_seconds_count 2", 'http_requests_total{code="401"} 1'):
            self.assertIn(f"kordon_{line}", text.splitlines())


class Restarts(ServerTest):
    def test_a_deadline_holds_with_no_server(self) -> None:
        self.serve()
        name = self.client.create(timeout=2)["sandboxID"]
        self.stop_server()
        wait_until(lambda: self.kordon("state", name).returncode != 0, "the sandbox has ended")
        self.serve()
        self.assertEqual((self.client.api("GET", "/sandboxes"), list(self.sandboxes.iterdir())), ((200, []), []))

    def test_what_was_made_under_another_policy_is_not_copied(self) -> None:
        self.serve("-v", f"{self.project}:/mnt")
        path = f"/sandboxes/{self.client.create()['sandboxID']}"
        self.client.api("POST", f"{path}/snapshots", {"name": "wide"})
        self.stop_server()
        self.serve()
        for route, body in ((f"{path}/fork", b"{}"), ("/sandboxes", b'{"templateID":"wide"}')):
            status, message = self.client.error("POST", route, body)
            self.assertEqual(status, 403)
            self.assertIn("another policy", message)

    def records(self) -> list[Path]:
        """Leaves a sandbox and a snapshot behind, and returns the files of their records."""
        self.serve()
        name = self.client.create()["sandboxID"]
        self.client.api("POST", f"/sandboxes/{name}/snapshots", {})
        self.stop_server()
        return [self.sandboxes / name / "serve.json", *self.sandboxes.parent.glob("serve/snapshots/*/serve.json")]

    def test_records_of_format_1(self) -> None:
        of_sandbox, of_snapshot = self.records()
        shutil.copy(TOP / "tests/fixtures/serve-sandbox-1.json", of_sandbox)
        shutil.copy(TOP / "tests/fixtures/serve-snapshot-1.json", of_snapshot)
        self.serve()
        sandbox = self.client.api("POST", f"/sandboxes/{of_sandbox.parent.name}/connect", {})[1]
        self.assertEqual((sandbox["envdAccessToken"], sandbox["trafficAccessToken"]),
                         ("fixtureaccess", "fixturetraffic"))
        (listed,) = self.client.api("GET", "/sandboxes")[1]
        self.assertEqual((listed["metadata"], listed["endAt"][:4]), ({"team": "a"}, "2090"))
        for one in (sandbox, self.client.create(templateID="fixture")):
            self.assertEqual(self.client.run(one, "printenv", "A"), "kept\n")

    def test_a_newer_or_damaged_record_is_refused_and_kept(self) -> None:
        for path, text in zip(self.records(), ('{"format":2}', "{")):
            sound = path.read_text()
            path.write_text(text)
            self.assert_fails(self.kordon("serve", "--listen", "127.0.0.1:0"), 125, path, "another version")
            self.assertEqual(path.read_text(), text)
            path.write_text(sound)
