"""Running on images, and the store that keeps them."""

import json
import os
import shutil
import tarfile
from pathlib import Path

from layers import MTIME, Image, ImageTest, base_layer, docker_save, entry, folder, hard_link, symlink, tar
from registry import Registry
from support import PATIENCE, write

FIXTURE = Path(__file__).resolve().parents[1] / "fixtures/image-store-1.json"


def runnable(*entries, **process):
    return Image(base_layer(), tar(*entries), **process)


class Running(ImageTest):
    def test_the_root_is_the_images_and_the_current_folder_is_at_work(self):
        write(self.project / "mine", "mine\n")
        layout = self.layout(runnable(entry("note", "image\n")))
        for _ in range(2):
            self.assertEqual(self.shell("id -u; pwd; cat mine /note; echo changed >/note", "--image", layout),
                             "0\n/work\nmine\nimage\n")

    def test_the_images_settings_apply_unless_flags_say_otherwise(self):
        script = 'echo "$0 $A $B $HOME [$TOKEN]"; id -u; pwd'
        layout = self.layout(runnable(Env=["A=a", "B=b", "TOKEN"], User="app", WorkingDir="/srv",
                                      Entrypoint=["sh", "-c", script], Cmd=["cmd"]))
        self.env["TOKEN"] = "the caller's"
        self.assertEqual(self.do("--image", layout), "cmd a b /home/app []\n1000\n/srv\n")
        self.assertEqual(self.shell(script, "--image", layout, "-e", "B=flag", "-u", "0", "-w", "/work"),
                         "sh a flag /root []\n0\n/work\n")
        self.assert_fails(self.kordon("do", "--image", self.layout(Image(tar()))), 125, "command")

    def test_owners_and_modes_are_kept_without_root(self):
        layout = self.layout(runnable(
            folder("home/app", uid=1000, gid=1000, mode=0o700), entry("home/app/file", uid=1000, gid=50, mode=0o640),
            folder("shut", mode=0), entry("shut/shadow", "hash\n", mode=0), hard_link("same", "shut/shadow"),
            entry("id", Path(shutil.which("id")).read_bytes(), mode=0o4755), symlink("link", "id", uid=7),
            entry("pipe", type=tarfile.FIFOTYPE, mode=0o622), entry(".kordon-owners", "forged")))
        self.become_ordinary_user()
        self.assertEqual(
            self.shell("cd /; stat -c '%u:%g %a' . home/app home/app/file shut same id link pipe; cat shut/shadow;"
                       "stat -c %.9Y same home/app", "--image", layout).split("\n"),
            ["0:0 755", "1000:1000 700", "1000:50 640", "0:0 0", "0:0 0", "0:0 4755", "7:0 777", "0:0 622", "hash",
             f"{MTIME}.000000000", f"{MTIME}.000000000", ""])
        script = "echo >~/file; echo >~/new; /id -u; cat /same 2>&- || echo denied; [ ! -e /.kordon-owners ]; ls -A /"
        output = self.shell(script, "--image", layout, "-u", "app")
        self.assertEqual((output[:9], "kordon" in output), ("0\ndenied\n", False))

    def test_a_stored_image_needs_no_helper_and_no_network(self):
        registry, image = Registry(self), runnable()
        refs = [registry.push(image), self.archive(docker_save(image))]
        self.succeed("pull", *refs)
        registry.log.clear()
        self.program = self.install("kordon", "kordon-sentry") / "kordon"
        for ref in (*refs, f"{refs[0]}@{image.top['digest']}", image.id, image.id[7:19]):
            self.assertEqual(self.shell("echo ok", "--image", ref), "ok\n")
        self.assertEqual(registry.log, [])

    def test_a_file_that_has_changed_is_read_again(self):
        for text in ("old", "new"):
            self.archive(docker_save(runnable(entry("note", text))), "home/project/app.tar")
            self.assertEqual(self.do("--image", "app.tar", "cat", "/note"), text)

    def test_an_image_is_not_taken_from_under_a_sandbox(self):
        image = runnable(entry("note", "still here"))
        layout = self.layout(image)
        process = self.start("do", "--image", layout, "sh", "-c", "echo ready; read line; cat /note")
        self.assertEqual(process.stdout.readline(), "ready\n")
        self.assertTrue(self.listed()[image.id]["running"])
        self.assert_fails(self.kordon("images", "rm", layout), 125, "running")
        self.succeed("images", "prune")
        self.assertEqual(process.communicate("\n", PATIENCE), ("still here", ""))
        self.succeed("images", "rm", layout)
        self.assertEqual(self.listed(), {})

    def test_an_image_stays_while_changes_that_were_made_on_it_are_kept(self):
        image, state = runnable(), ("--root", self.scratch / "state")
        self.shell("echo >/new", *state, "--name", "box", "--image", self.layout(image))
        self.succeed("images", "prune")
        self.assert_fails(self.kordon("images", "rm", image.id), 125, "kept for", "box")
        self.succeed(*state, "delete", "box")
        self.succeed("images", "prune")
        self.assertEqual(self.listed(), {})


class Store(ImageTest):
    def test_a_moved_tag_leaves_a_dangling_image_and_prune_keeps_shared_blobs(self):
        registry, shared = Registry(self), tar(entry("shared", "12345"))
        old, new = Image(shared, tar(entry("old"))), Image(shared)
        for image in (old, new):
            self.succeed("pull", ref := registry.push(image))
        self.assertEqual([line.split() for line in self.succeed("images").splitlines()],
                         [["NAME", "ID", "CREATED", "SIZE", "IN", "USE"],
                          [ref, new.id[7:19], "2023-11-14", "5", "B", "no"],
                          ["<none>", old.id[7:19], "2023-11-14", "5", "B", "no"]])
        self.succeed("images", "prune", "--dangling")
        self.assertEqual(list(self.listed().values()), [{"id": new.id, "names": [ref], "size": 5, "running": False,
                                                         "created": "2023-11-14T22:13:20Z", "kept_for": []}])
        self.assertEqual({f"sha256:{path.name}" for path in self.store.glob("blobs/*/*")},
                         {new.id, new.layers[0]["digest"]})
        self.succeed("images", "prune")
        self.assertEqual([path.name for path in self.store.rglob("*") if path.is_file()], ["store.json"])

    def test_an_image_goes_with_its_last_name(self):
        image = Image(tar(folder("shut", mode=0), entry("shut/file", mode=0)))
        first, second = (self.archive(docker_save(image), name) for name in ("a.tar", "b.tar"))
        self.become_ordinary_user()
        self.succeed("pull", first, second)
        first.unlink()
        self.succeed("images", "rm", first)
        self.assertEqual(self.listed()[image.id]["names"], [str(second)])
        self.assert_fails(self.kordon("images", "rm", "other"), 125, "no image other")
        self.succeed("images", "rm", second)
        self.assertEqual(self.listed(), {})

    def test_xdg_data_home_moves_the_store_if_it_is_absolute(self):
        for value, data in ((self.scratch / "data", self.scratch / "data"), ("relative", self.home / ".local/share")):
            self.env["XDG_DATA_HOME"] = str(value)
            self.succeed("images")
            self.assertTrue((data / "kordon/images/store.json").exists())

    def lay_out_fixture(self):
        for name, file in json.loads(FIXTURE.read_text()).items():
            path = self.store / name
            if "hex" in file:
                write(path).write_bytes(bytes.fromhex(file["hex"]))
            else:
                write(path, json.dumps(file["json"]))
            os.utime(path, ns=(0, file.get("mtime_ns", 0)))

    def test_the_first_format_is_read_and_a_newer_one_refused(self):
        self.lay_out_fixture()
        (image_id, image), = self.listed().items()
        self.assertEqual((image["names"], image["kept_for"]), (["127.0.0.1:1/app:1"], ["/"]))
        self.assert_fails(self.kordon("images", "rm", image_id), 125, "kept for /")
        root, = self.store.glob("roots/*/rootfs")
        with tarfile.open(self.archive(base_layer())) as programs:
            programs.extractall(root)
        self.assertEqual(self.do("--image", "127.0.0.1:1/app:1"), "1000:50 4750\n")
        write(self.store / "store.json", '{"version": 2}')
        self.assert_fails(self.kordon("images"), 125, "format 2", "newer")
