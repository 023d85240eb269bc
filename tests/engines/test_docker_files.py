"""Under Docker: volumes, and the commands that read and write a container's files from outside."""

from dockerd import DockerTest, docker
from tests.rigs.inside import IMAGE, RUNTIME, attempt

OFFLINE = "--network=none"


class Mounts(DockerTest):
    def test_a_volume_is_shared_both_ways_while_it_runs(self):
        self.start(OFFLINE, "-v", f"{self.scratch}:/mnt")
        (self.scratch / "in").write_text("from the host\n")
        self.assertEqual(self.execute("cat /mnt/in; echo from inside >/mnt/out; chown 1000:50 /mnt/out"),
                         "from the host\n")
        out = self.scratch / "out"
        self.assertEqual((out.read_text(), out.stat().st_uid, out.stat().st_gid), ("from inside\n", 1000, 50))

    def test_a_read_only_file_can_be_mounted(self):
        (self.scratch / "file").write_text("kept\n")
        printed = self.shell("cat /a/b; (echo x >/a/b) 2>&1 || :", OFFLINE, "-v", f"{self.scratch}/file:/a/b:ro")
        self.assertRegex(printed, r"\Akept\n.*Read-only file system")

    def test_a_named_volume_outlives_its_container(self):
        self.shell("echo kept >/data/note", OFFLINE, "-v", f"{self.name}:/data")
        self.assertEqual(self.shell("cat /data/note", OFFLINE, "-v", f"{self.name}:/data"), "kept\n")

    def test_a_read_only_root_leaves_a_tmpfs_writable(self):
        self.assertEqual(self.shell("touch /tmp/x; touch /x 2>&1 || :", OFFLINE, "--read-only", "--tmpfs=/tmp"),
                         "touch: /x: Read-only file system\n")


class FromOutside(DockerTest):
    def test_cp_goes_both_ways_while_it_runs(self):
        self.start(OFFLINE)
        # The container has seen that one name is missing, and what is in the other.
        self.execute("! cat /root/new 2>/dev/null; cat /www/index.html; echo made inside >/root/out")
        (self.scratch / "in").write_text("copied in\n")
        for place in ("/root/new", "/www/index.html"):
            docker("cp", self.scratch / "in", f"{self.name}:{place}")
            self.assertEqual(self.execute(f"cat {place}"), "copied in\n")
        docker("cp", f"{self.name}:/root/out", self.scratch)
        self.assertEqual((self.scratch / "out").read_text(), "made inside\n")

    def test_diff_and_commit_see_the_changes_and_nothing_else(self):
        self.start(OFFLINE)
        self.execute("echo new >/root/new; rm /www/index.html")
        self.assertEqual(sorted(docker("diff", self.name).splitlines()),
                         ["A /root/new", "C /root", "C /www", "D /www/index.html"])
        image = docker("commit", self.name).strip()
        self.assertEqual(self.shell("cat /root/new; ls /www", OFFLINE, image=image), "new\n")

    def test_build_runs_its_steps_on_the_default_runtime(self):
        (self.scratch / "Dockerfile").write_text(
            f"FROM {IMAGE}\nRUN cat /proc/version >/built && mkdir /home && chown ann /home\n"
            f"USER ann\nRUN echo {RUNTIME} >/home/note\n")
        image = docker("build", "--quiet", self.scratch).strip()
        owner, version = self.shell("stat -c %U /home/note; cat /built", OFFLINE, image=image).split("\n", 1)
        self.assertEqual(owner, "ann")
        self.assert_on_the_runtime(version)

    def test_a_step_that_fails_ends_the_build(self):
        (self.scratch / "Dockerfile").write_text(f"FROM {IMAGE}\nRUN exit 9\n")
        self.assertEqual(attempt("docker", "build", "--force-rm", OFFLINE, self.scratch).returncode, 9)
