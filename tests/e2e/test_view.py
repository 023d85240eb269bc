"""What the guest of `kordon do` sees: the defaults, the hidden list, toolchains, mounts and users."""

import os
import shutil
import subprocess
import unittest
from pathlib import Path

import support
from support import write

PROGRAM = 0o755


class ViewTest(support.KordonTest):
    def visible(self, paths, *flags, **options):
        """Those of the paths that exist for the guest."""
        script = 'for path; do if [ -e "$path" ]; then echo "$path"; fi; done'
        return self.do(*flags, "sh", "-c", script, "sh", *paths, **options).splitlines()

    def make(self, folder, *names):
        for name in names:
            write(folder / name, name)
        return list(names)


class Defaults(ViewTest):
    def test_the_current_folder_is_copy_on_write(self):
        self.make(self.project, "kept", "changed", "removed")
        self.assertEqual(self.shell("pwd; echo new >changed; rm removed; echo >added; cat kept changed; ls"),
                         f"{self.project}\nkeptnew\nadded\nchanged\nkept\n")
        self.assertEqual({path.name: path.read_text() for path in self.project.iterdir()},
                         {name: name for name in ("kept", "changed", "removed")})

    def test_home_and_scratch_folders_are_empty_and_writable(self):
        self.make(self.home, "letter", "project/file")
        self.assertEqual(self.shell("find ~ /var/tmp /run /home -type f; touch ~/a /tmp/a /var/tmp/a", cwd="/"), "")
        self.assertEqual(self.shell("ls -A ~; mkdir ../sibling"), "project\n")

    def test_merged_usr_links_stay_links(self):
        links = [path for path in ("/bin", "/sbin", "/lib", "/lib64") if os.path.islink(path)]
        self.assertEqual(self.do("readlink", "/var/run", *links).split(), ["../run", *map(os.readlink, links)])

    def test_the_environment_is_bare(self):
        self.env.update(TOKEN="secret", LC_TOKEN="secret", TERM="vt100", TZ="UTC", LC_TIME="C")
        expected = {f"{name}={value}" for name, value in self.env.items() if "TOKEN" not in name}
        self.assertEqual(set(self.do("env").splitlines()), expected)

    def test_the_guest_has_the_callers_ids_and_umask(self):
        self.become_ordinary_user()
        uid, gid = self.ids.get("user", os.getuid()), self.ids.get("group", os.getgid())
        self.assertEqual(self.shell("id -u; id -g; umask; stat -c %u . ~ /usr", umask=0o027).split(),
                         [str(uid), str(gid), "0027", str(uid), str(uid), "0"])

    def test_in_home_its_files_show_but_its_settings_do_not(self):
        names = self.make(self.home, "script.py", ".bashrc", ".config/app/token", "snap/browser/cookies")
        self.assertEqual(self.visible(names, cwd=self.home), ["script.py"])
        self.assertEqual(self.visible(names, "--show", ".bashrc", cwd=self.home), ["script.py", ".bashrc"])

    def test_above_home_nothing_more_shows(self):
        letter = write(self.home / "letter")
        for folder in (Path("/"), self.scratch):
            self.assertEqual(self.visible([letter], cwd=folder), [])
            self.assertEqual(self.do("pwd", cwd=folder), f"{folder}\n")

    @unittest.skipUnless(os.path.isdir("/etc/ssl/certs"), "needs a system folder to stand for home")
    def test_a_home_inside_a_system_folder_is_empty_too(self):
        self.env["HOME"] = "/etc/ssl"
        self.assertEqual(self.shell("ls -A ~"), "")

    def test_a_home_behind_a_symlink_is_one_place(self):
        self.env["HOME"] = str(self.scratch / "link")
        (self.scratch / "link").symlink_to(self.home)
        self.assertEqual(self.shell("echo hello >file; cat ~/project/file"), "hello\n")


class HiddenList(ViewTest):
    def test_credentials_are_hidden_below_the_current_folder(self):
        names = self.make(self.project, ".env", ".env.local", "app/.env", ".netrc", ".ssh/config", ".aws/credentials",
                          "deploy/id_ed25519", "tls/server.key", "tls/privkey.pem", ".git-credentials")
        self.assertEqual(self.visible(names), [])
        self.assertEqual(self.shell("find . -type f"), "")

    def test_ordinary_files_are_not(self):
        names = self.make(self.project, ".env.example", ".env/bin/python", "certifi/cacert.pem", "id_rsa.pub", "env.py",
                          "testdata/server.key", ".git/config", "key.c")
        self.assertEqual(self.visible(names), names)

    def test_the_hosts_secrets_are_hidden_and_its_certificates_are_not(self):
        public = [path for path in ("/etc/passwd", "/etc/ssl/certs/ca-certificates.crt") if os.path.exists(path)]
        self.assertEqual(self.visible(["/etc/shadow", "/etc/ssl/private", "/var/backups", *public]), public)
        self.assertEqual(self.visible(["/m/shadow", "/m/passwd"], "-v", "/etc:/m:ro"), ["/m/passwd"])

    def test_a_symlink_does_not_lead_to_them(self):
        self.make(self.project, ".env")
        (self.project / "near").symlink_to(".env")
        (self.project / "far").symlink_to(write(self.home / "letter"))
        self.assertEqual(self.visible(["near", "far"]), [])

    def test_inside_a_credential_folder_nothing_shows(self):
        names = self.make(self.home / ".aws", "credentials")
        self.assertEqual(self.visible(names, cwd=self.home / ".aws"), [])
        self.assertEqual(self.visible(names, "--show", ".", cwd=self.home / ".aws"), names)

    def test_hide_takes_paths_and_patterns(self):
        names = self.make(self.project, "data/a", "notes", "deep/x.db", "deep/notes")
        flags = ("--hide", "data", "--hide", self.project / "notes", "--hide", "*.db", "--hide", "/etc/passwd")
        self.assertEqual(self.visible([*names, "/etc/passwd"], *flags), ["deep/notes"])
        self.assertEqual(self.visible([*names, "/etc/passwd"], "--hide", ".", "--hide", "/etc"), [])

    def test_the_later_of_hide_and_show_wins(self):
        names = self.make(self.project, "data/public/a", "data/private")
        self.assertEqual(self.visible(names, "--hide", "data", "--show", "data/public"), ["data/public/a"])
        self.assertEqual(self.visible(names, "--show", "data/public", "--hide", "data"), [])

    def test_show_brings_back_only_what_it_names(self):
        names = self.make(self.project, ".env", "app/.env", ".ssh/config", ".ssh/id_rsa")
        self.assertEqual(self.visible(names, "--show", ".env", "--show", ".ssh/config"), [".env", ".ssh/config"])

    def test_show_brings_in_what_is_left_out_copy_on_write(self):
        names = self.make(self.home, ".ssh/id_rsa", "data/a", ".gitconfig", "data/.env")
        paths = [str(self.home / name) for name in names]
        flags = ("--show", "~/.ssh", "--show", "../data", "--show", paths[2])
        self.assertEqual(self.visible(paths, *flags), paths[:3])
        self.shell("echo >~/.gitconfig; rm ~/data/a", *flags)
        self.assertEqual([Path(path).read_text() for path in paths[1:3]], ["data/a", ".gitconfig"])


class Toolchains(ViewTest):
    def on_path(self, folder, needs):
        """Installs a program in home that prints another file of its toolchain."""
        write(self.home / needs, "works\n")
        write(self.home / folder / "tool", f"#!/bin/sh\ncat {self.home / needs}\n", PROGRAM)
        self.env["PATH"] = f"{self.home / folder}:{support.SYSTEM_PATH}"

    def test_toolchains_in_home_work_and_the_rest_stays_out(self):
        names = (".cargo/credentials.toml", ".local/share/mail/inbox", ".local/state/log", ".bashrc", ".tools/notes")
        private = [write(self.home / name) for name in names]
        for folder, needs in ((".pyenv/shims", ".pyenv/versions/3/lib"), (".nvm/versions/node/v1/bin", ".nvm/alias/a"),
                              (".cargo/bin", ".rustup/settings.toml"), (".local/bin", ".local/lib/python3/x"),
                              (".venv/bin", ".venv/pyvenv.cfg"), (".tools/bin", ".tools/lib/x"), ("bin", "bin/data")):
            self.on_path(folder, needs)
            for cwd in (self.project, self.home):
                with self.subTest(folder=folder, cwd=cwd):
                    self.assertEqual(self.do("tool", cwd=cwd), "works\n")
                    self.assertEqual(self.visible(private, cwd=cwd), [])

    def test_home_itself_on_path_exposes_nothing(self):
        letter = write(self.home / "letter")
        (self.home / "link").symlink_to(self.home)
        self.env["PATH"] += f":{self.home}:{self.scratch}:{self.home}/link:/:..:"
        self.assertEqual(self.visible([letter, self.home / "link/letter"]), [])


class Environment(ViewTest):
    def test_env_sets_and_passes_on_and_beats_env_file(self):
        self.env["MINE"] = "passed"
        write(self.project / "vars", "# comment\n\n  A=from file\nB='kept quotes' # too\nMINE\nABSENT\r\n")
        self.assertEqual(self.shell('echo "$A|$B|$MINE|${ABSENT-unset}|$HOME"', "-e", "A=x=y", "--env-file", "vars",
                                    "-e", "HOME=/h"), "x=y|'kept quotes' # too|passed|unset|/h\n")

    def test_workdir_is_created_if_it_is_missing(self):
        self.assertEqual(self.do("-w", "/usr", "pwd"), "/usr\n")
        self.assertEqual(self.do("-w", "new/folder", "pwd"), f"{self.project}/new/folder\n")
        self.assertEqual(os.listdir(self.project), [])

    def test_user_by_number_and_by_name(self):
        self.assertEqual(self.shell("id -u; id -g; echo $HOME", "-u", "4242:4343"), "4242\n4343\n/\n")
        self.assertEqual(self.shell("id -un; grep CapEff /proc/self/status", "-u", "nobody").split(),
                         ["nobody", "CapEff:", "0000000000000000"])
        self.assertEqual(self.shell("grep CapEff /proc/self/status", "-u", "root").split()[1], "00000000a80425fb")


class Rootfs(ViewTest):
    def setUp(self):
        super().setUp()
        self.root = self.scratch / "root"
        for name in ("sh", "cat", "id", "ls", "stat"):
            program = shutil.which(name, path=support.SYSTEM_PATH)
            libraries = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout.split()
            for path in (program, *(word for word in libraries if word.startswith("/"))):
                (self.root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, self.root / path[1:])
        write(self.root / "etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:77:78::/srv/app:/bin/sh\n")
        write(self.root / "etc/group", "app:x:78:\nextra:x:99:other,app\n")
        write(self.root / "etc/shadow", "the image's\n")
        self.make(self.project, "file", ".env")
        self.become_ordinary_user()

    def test_the_guest_is_root_with_the_current_folder_at_work(self):
        before = set(self.root.rglob("*"))
        script = "id -u; pwd; ls -A; stat -c %u file /etc; cat /etc/shadow; echo >/etc/new >/tmp/new"
        self.assertEqual(self.shell(script, "--rootfs", self.root), "0\n/work\nfile\n0\n0\nthe image's\n")
        self.assertEqual(set(self.root.rglob("*")), before)

    @unittest.skipUnless(os.geteuid() == 0, "needs root")
    def test_the_images_user_can_write_in_roots_folder(self):
        folder = self.scratch / "roots"
        write(folder / "file", "")
        done = subprocess.run([support.KORDON, "do", "--rootfs", self.root, "-u", "app", "sh", "-ec",
                               "echo >file >new; stat -c %u:%g . file"], cwd=folder, capture_output=True, text=True,
                              stdin=subprocess.DEVNULL, timeout=60)
        self.assertEqual((done.stdout, done.stderr), ("77:78\n77:78\n", ""))

    def test_users_come_from_the_image(self):
        self.assertEqual(self.shell("id -u; id -G; echo $HOME $USER; echo >file", "--rootfs", self.root, "-u", "app"),
                         "77\n78 99\n/srv/app app\n")

    def test_the_hosts_name_servers_come_with_its_network(self):
        resolver = Path("/etc/resolv.conf")
        if not resolver.exists():
            self.skipTest("the host has no resolv.conf")
        (self.root / "etc/resolv.conf").symlink_to("../run/systemd/resolve/stub-resolv.conf")
        self.assertEqual(self.do("--rootfs", self.root, "--network", "host", "cat", resolver), resolver.read_text())

    def test_localhost_resolves(self):
        self.assertIn("localhost", self.do("--rootfs", self.root, "cat", "/etc/hosts"))

    def test_hide_and_show_follow_the_folder_to_work(self):
        self.assertEqual(self.do("--rootfs", self.root, "--hide", "file", "--show", ".env", "ls", "-A"), ".env\n")

    def test_symlinks_in_the_image_stay_in_it(self):
        outside = write(self.scratch / "outside/passwd", "spy:x:5:5::/:/bin/sh\n")
        (self.root / "etc/passwd").unlink()
        (self.root / "etc/passwd").symlink_to(outside)
        self.assert_fails(self.kordon("do", "--rootfs", self.root, "-u", "spy", "id"), 125, "spy")
        (self.root / "data").symlink_to("/etc")
        self.assertEqual(self.do("--rootfs", self.root, "-v", ".:/data/m", "cat", "/etc/m/file"), "file")


class Volumes(ViewTest):
    def setUp(self):
        super().setUp()
        self.data = self.scratch / "data"
        self.make(self.data, "file", "folder/inner")
        self.prepare()

    def prepare(self):
        pass

    def test_rw_changes_the_host(self):
        self.shell("cd /m; umask 0; echo more >>file; mkdir new; mv folder/inner new/moved; rmdir folder; ln file hard;"
                   "ln -s file soft; mkfifo fifo; chmod 600 file; touch -d @86400 file; chown $(id -u) file",
                   "-v", f"{self.data}:/m")
        self.assertEqual(sorted(os.listdir(self.data)), ["fifo", "file", "hard", "new", "soft"])
        status = (self.data / "file").stat()
        self.assertEqual((status.st_mode & 0o777, status.st_mtime, status.st_nlink), (0o600, 86400, 2))
        self.assertEqual((self.data / "new").stat().st_mode & 0o777, 0o777)
        self.assertEqual([(self.data / name).read_text() for name in ("soft", "new/moved")],
                         ["filemore\n", "folder/inner"])

    def test_ro_refuses_and_cow_forgets(self):
        self.assertIn("Read-only", self.kordon("do", "-v", f"{self.data}:/m:ro", "rm", "/m/file").stderr)
        self.assertEqual(self.shell("echo new >/m/file; cat /m/file", "-v", f"{self.data}:/m:cow"), "new\n")
        self.assertEqual((self.data / "file").read_text(), "file")

    def test_a_single_file_can_be_shared(self):
        self.shell("echo more >>/etc/new; chmod 600 /etc/new", "-v", f"{self.data}/file:/etc/new")
        self.assertEqual((self.data / "file").read_text(), "filemore\n")
        self.assertEqual((self.data / "file").stat().st_mode & 0o777, 0o600)

    def test_a_volume_on_the_current_folder_keeps_its_changes(self):
        self.shell("echo kept >file", "-v", f".:{self.project}")
        self.shell("echo too >>file", "-v", f"..:{self.home}")
        self.assertEqual((self.project / "file").read_text(), "kept\ntoo\n")

    def test_volumes_nest_in_any_order(self):
        flags = ("-v", f"{self.data}/folder:/m/folder:ro", "-v", f"{self.data}:/m")
        self.assertIn("Read-only", self.kordon("do", *flags, "rm", "/m/file", "/m/folder/inner").stderr)
        self.assertEqual([path.name for path in self.data.rglob("*")], ["folder", "inner"])

    def test_a_missing_mount_point_is_made_in_rw_and_explained_in_ro(self):
        self.assert_fails(self.kordon("do", "-v", f"{self.data}:/m:ro", "-v", ".:/m/new", "true"), 125, "/m/new", "cow")
        self.do("-v", f"{self.data}:/m", "-v", ".:/m/new", "true")
        self.assertEqual(os.listdir(self.data / "new"), [])

    def test_credentials_in_a_volume_are_hidden_unless_it_is_one(self):
        self.make(self.data, ".env", ".ssh/id_rsa")
        self.assertEqual(self.visible(["/m/.env", "/keys/id_rsa", "/app/.env"], "-v", f"{self.data}:/m", "-v",
                                      f"{self.data}/.ssh:/keys:ro", "-v", f"{self.data}/file:/app/.env:ro"),
                         ["/keys/id_rsa", "/app/.env"])


class VolumesOfAnOrdinaryUser(Volumes):
    def prepare(self):
        self.become_ordinary_user()


class VolumesWithoutNamespaces(Volumes):
    def prepare(self):
        self.take_away("namespaces")


class VolumesOfAnOrdinaryUserWithoutNamespaces(Volumes):
    def prepare(self):
        self.take_away("namespaces")
        self.become_ordinary_user()


if __name__ == "__main__":
    unittest.main()
