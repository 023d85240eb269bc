"""Images from files: their forms, how layers combine, and what a hostile one cannot do."""

import json
import lzma
import os
import shutil
import stat
import subprocess
import tarfile
import unittest

from layers import (Image, ImageTest, digest_of, docker_save, entry, folder, gzipped, hard_link, layout_files, symlink,
                    tar, tar_of, zstd)
from support import IS_ROOT, write

ONE, TWO = tar(entry("one", "1")), tar(entry("two", "2"))


class Forms(ImageTest):
    def assert_unpacks(self, ref, image, files):
        self.succeed("pull", ref)
        self.assertEqual(self.files_in(image), files)
        self.succeed("images", "prune")

    def test_layouts_and_both_forms_of_docker_save_plain_or_compressed(self):
        image = Image(ONE, TWO, ONE)
        new_form = tar_of({**layout_files(latest=image), "manifest.json": b"[]"})
        self.assert_unpacks(self.layout(image), image, ["one", "two"])
        for data in (new_form, gzipped(new_form), docker_save(image), lzma.compress(docker_save(image))):
            self.assert_unpacks(self.archive(data), image, ["one", "two"])

    @unittest.skipUnless(shutil.which("zstd"), "needs zstd")
    def test_gzip_zstd_and_empty_layers(self):
        for compress in (gzipped, zstd, bytes):
            image = Image(ONE, tar(), b"", TWO, compress=compress)
            self.assert_unpacks(self.layout(image), image, ["one", "two"])

    def test_one_of_several_images_is_chosen_by_its_tag_or_digest(self):
        first, second = Image(ONE), Image(TWO)
        layout = self.layout(a=first, b=second)
        self.assert_refused(layout, "several images", "PATH:NAME")
        self.assert_refused(f"{layout}:c", "no image of that name")
        self.assert_unpacks(f"{layout}:b", second, ["two"])
        self.assert_unpacks(f"oci:{layout}@{first.top['digest']}", first, ["one"])
        self.assert_unpacks(f"{self.archive(docker_save(first))}:docker.io/library/app:1", first, ["one"])

    def test_only_this_hosts_platform_is_taken(self):
        foreign = Image(TWO, architecture="arm64")
        image = Image(ONE).behind_index(foreign)
        self.assert_unpacks(self.layout(image), image, ["one"])
        self.assert_refused(self.layout(foreign), "linux/arm64")
        self.assert_refused(self.layout(foreign.behind_index()), "no image for the platform")

    def test_every_digest_is_checked(self):
        for part in (lambda image: image.top, lambda image: image.config, lambda image: image.layers[0]):
            image = Image(ONE)
            self.assert_refused(self.layout(image.damage(part(image))), "digest", part(image)["digest"])
        self.assert_refused(self.archive(docker_save(Image(ONE, diff_ids=[digest_of(TWO)]))), digest_of(TWO))
        self.assert_refused(self.layout(Image(ONE, TWO, diff_ids=[digest_of(ONE)])), "1 digests for 2 layers")

    def test_what_is_no_image_is_refused(self):
        os.mkfifo(self.scratch / "fifo")
        for ref, cause in (("./missing", "cannot find"), ("missing.tar", "cannot find"), ("Upper", "lowercase"),
                           (self.project, "--rootfs"), (self.archive(b"x" * 2000, "text"), "no tar"),
                           (self.archive(docker_save(Image(ONE))[:3000], "cut"), "damaged"),
                           (self.scratch / "fifo", "regular file")):
            self.assert_refused(ref, cause)

    def test_a_layout_cannot_name_files_outside_itself(self):
        self.take_away("landlock")
        image = Image(ONE)
        layout = self.layout(image)
        blob = layout / "blobs" / digest_of(ONE).replace(":", "/")
        blob.unlink()
        blob.symlink_to(self.archive(ONE))
        self.assert_refused(layout, "No such file")
        write(layout / "index.json", json.dumps({"manifests": [{"digest": "sha256:../../../image.tar", "size": 1}]}))
        self.assert_refused(layout, "must be a sha256")


class Layers(ImageTest):
    def unpack(self, *layers):
        image = Image(*layers)
        self.succeed("pull", self.layout(image))
        return image

    def test_whiteouts_remove_only_what_lower_layers_have(self):
        lower = tar(*map(entry, ("gone", "tree/deep/file", "opaque/old", "opaque/sub/old", "again", "stays")))
        upper = tar(*map(entry, (".wh.gone", ".wh.tree", ".wh.never", "none/.wh.x", "opaque/sub/new",
                                 "opaque/.wh..wh..opq", "opaque/late", "again", ".wh.again")))
        self.assertEqual(self.files_in(self.unpack(lower, upper)),
                         ["again", "opaque", "opaque/late", "opaque/sub", "opaque/sub/new", "stays"])

    def test_entries_replace_other_types_and_follow_the_images_own_symlinks(self):
        lower = tar(entry("a/file"), entry("b"), symlink("lib", "/usr/lib"), entry("first", "old"))
        upper = tar(entry("a"), folder("b"), entry("lib/é\udcff"), hard_link("b/second", "first"),
                    entry("first", "new"), hard_link("third", "/first"))
        image = self.unpack(lower, upper)
        root = self.root_of(image)
        self.assertEqual(self.files_in(image),
                         ["a", "b", "b/second", "first", "lib", "third", "usr", "usr/lib", "usr/lib/é\udcff"])
        self.assertEqual(((root / "b/second").read_text(), (root / "third").read_text()), ("old", "new"))
        self.assertTrue((root / "third").samefile(root / "first"))

    def test_no_layer_reaches_outside_its_root_even_without_landlock(self):
        self.take_away("landlock")
        outside = self.scratch / "outside"
        victim = write(outside / "victim", "safe")
        before = [path.stat().st_ctime_ns for path in (outside, victim)]
        up = "../" * 20 + str(outside)
        for target in (outside, up):
            door = symlink("door", target)
            self.unpack(tar(door), tar(entry("door/victim", "x"), entry("door/new"), folder("door/sub")))
            self.unpack(tar(door), tar(entry("door/.wh.victim"), entry("door/.wh..wh..opq")))
            self.unpack(tar(symlink("file", f"{target}/victim"), hard_link("link", "file"), entry("link", "x")))
            self.unpack(tar(folder("door"), door), tar(entry(".wh.door")), tar(door, folder("door", mode=0o777)))
            self.assert_refused(self.layout(Image(tar(door, hard_link("link", "door/victim")))), "hard link")
        self.unpack(tar(entry(str(victim), "x")))
        for hostile, cause in ((entry(f"{up}/victim", "x"), "outside the root"), (entry(".wh..."), "whiteout"),
                               (hard_link("link", f"{up}/victim"), "outside the root"),
                               (hard_link("link", victim), "hard link")):
            self.assert_refused(self.layout(Image(tar(hostile))), cause)
        self.assertEqual([path.stat().st_ctime_ns for path in (outside, *outside.iterdir())], before)

    def test_loops_and_endless_depth_are_refused(self):
        self.assert_refused(self.layout(Image(tar(symlink("a", "a"), entry("a/b")))), "loop")
        self.assert_refused(self.layout(Image(tar(entry("a/" * 300 + "b")))), "deep")
        self.assert_refused(self.layout(Image(tar(entry("a"), entry("a/b")))), "not a folder")

    def test_the_host_gets_no_setuid_file_no_device_and_no_way_in(self):
        image = self.unpack(tar(entry("su", mode=0o6777), folder("tmp", mode=0o3777),
                                entry("disk", type=tarfile.BLKTYPE, devmajor=8, mode=0o666)))
        self.assertEqual(self.files_in(image), ["su", "tmp"])
        for name in ("su", "tmp"):
            self.assertEqual((self.root_of(image) / name).stat().st_mode & 0o7022, 0)
        self.assertEqual(stat.S_IMODE(self.store.stat().st_mode), 0o700)

    def test_a_bomb_is_stopped_by_its_growth_or_by_the_limit(self):
        huge, _ = entry("zeroes", size=2 << 30)
        self.assert_refused(self.layout(Image(huge.tobuf(), compress=gzipped)), "bomb", "KORDON_IMAGE_LIMIT")
        self.env["KORDON_IMAGE_LIMIT"] = "1m"
        for layer in (tar(entry("a", bytes(2 << 20))), ONE + bytes(2 << 20), tar(*(entry(f"{n}") for n in range(300)))):
            self.assert_refused(self.layout(Image(layer, compress=gzipped)), "more than 1.0 MiB")

    def test_a_full_disk_is_named(self):
        small = self.scratch / "small"
        small.mkdir()
        self.env["XDG_DATA_HOME"] = str(small)
        self.launcher = ["unshare", "-m" if IS_ROOT else "-rm", "sh", "-ec",
                         'mount -t tmpfs -o size=256k none "$XDG_DATA_HOME"; exec "$@"', "sh"]
        if subprocess.run([*self.launcher, "true"], env=self.env, capture_output=True, check=False).returncode:
            self.skipTest("needs a mount namespace")
        self.assert_refused(self.layout(Image(tar(entry("a", bytes(1 << 20))))), "is full", "prune")
