"""`kordon install` and `uninstall`, always on a file of the test's own."""

import json
import os
import unittest

from support import IS_ROOT, KORDON, ORDINARY_ID, KordonTest, write

ENTRY = {"path": str(KORDON)}
OTHERS = {"log-opts": {"max-size": "10m"}, "data-root": "/srv/döcker", "mtu": 1450, "ratio": 0.1, "dns": [],
          "runtimes": {"crun": {"path": "/usr/bin/crun", "runtimeArgs": ["--debug"]}}, "bip": None}


class DaemonJson(KordonTest):
    def setUp(self):
        super().setUp()
        self.file = self.scratch / "docker/daemon.json"

    def edit(self, command):
        return self.kordon(command, "--config-file", self.file)

    def edited(self, command):
        done = self.edit(command)
        self.assertEqual((done.returncode, done.stdout, done.stderr), (0, "", ""))
        self.assertEqual(os.listdir(self.file.parent), [self.file.name])
        return json.loads(self.file.read_text())

    def test_install_creates_a_missing_file_and_uninstall_does_not(self):
        self.assertEqual((self.edit("uninstall").returncode, self.file.parent.exists()), (0, False))
        self.assertEqual(self.edited("install"), {"runtimes": {"kordon": ENTRY}})
        self.assertEqual(self.edited("uninstall"), {})

    def test_other_settings_keep_their_values_and_order(self):
        write(self.file, json.dumps(OTHERS))
        self.assertEqual(self.edited("install"), {**OTHERS, "runtimes": {**OTHERS["runtimes"], "kordon": ENTRY}})
        self.assertEqual(json.dumps(self.edited("uninstall")), json.dumps(OTHERS))

    def test_files_as_editors_save_them_are_read(self):
        for text, kept in (("", {}), (" \n", {}), ('\ufeff{\r\n\t"mtu": 9\r\n}\r\n\r\n', {"mtu": 9}),
                           ('{"runtimes": null}', {})):
            with self.subTest(text):
                write(self.file, text)
                self.assertEqual(self.edited("install"), {**kept, "runtimes": {"kordon": ENTRY}})

    def test_a_new_path_keeps_the_runtimes_arguments(self):
        write(self.file, '{"runtimes": {"kordon": {"path": "/old", "runtimeArgs": ["--debug"]}}}')
        self.assertEqual(self.edited("install")["runtimes"]["kordon"], {**ENTRY, "runtimeArgs": ["--debug"]})

    def test_a_file_that_needs_no_change_is_not_rewritten(self):
        for command, text in (("install", json.dumps({"runtimes": {"kordon": ENTRY}})), ("uninstall", '{"mtu":9}')):
            write(self.file, text)
            self.edited(command)
            self.assertEqual(self.file.read_text(), text)

    def test_the_file_is_replaced_whole_behind_its_link_with_its_mode(self):
        target = write(self.scratch / "managed/settings", "{}", 0o640)
        self.file.parent.mkdir()
        self.file.symlink_to(target)
        with open(target) as reader:
            self.edited("install")
            self.assertEqual(reader.read(), "{}")
        self.assertEqual((self.file.is_symlink(), target.stat().st_mode & 0o777), (True, 0o640))

    @unittest.skipUnless(IS_ROOT, "only root can give a file away")
    def test_the_file_keeps_its_owner(self):
        os.chown(write(self.file, "{}"), ORDINARY_ID, ORDINARY_ID)
        self.edited("install")
        self.assertEqual((self.file.stat().st_uid, self.file.stat().st_gid), (ORDINARY_ID, ORDINARY_ID))

    def test_a_file_that_is_not_understood_is_left_alone(self):
        for contents, cause in ((b'{\n"mtu": 9,\n}', "line 3"), (b'{\n// note\n}', "line 2"), (b'{"mtu": 9', "line 1"),
                                (b"{}\n{}", "line 2"), (b"[]", "object"), (b'{"runtimes": []}', "runtimes"),
                                ("{}".encode("utf-16"), "UTF-8")):
            for command in ("install", "uninstall"):
                with self.subTest(contents, command=command):
                    write(self.file).write_bytes(contents)
                    self.assert_fails(self.edit(command), 125, self.file, cause)
                    self.assertEqual(self.file.read_bytes(), contents)

    def test_uninstall_does_not_move_containers_to_runc_unasked(self):
        write(self.file, json.dumps({"default-runtime": "kordon", "runtimes": {"kordon": ENTRY}}))
        self.assert_fails(self.edit("uninstall"), 125, "default-runtime")

    def test_a_folder_that_cannot_be_written_names_the_cure(self):
        write(self.file, "{}").parent.chmod(0o555)
        self.addCleanup(self.file.parent.chmod, 0o755)
        self.become_ordinary_user()
        self.assert_fails(self.edit("install"), 125, self.file, "sudo")
