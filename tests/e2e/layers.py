"""Builds small images in each form that Kordon takes."""

import functools
import gzip
import hashlib
import io
import json
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from support import SYSTEM_PATH, KordonTest

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
INDEX_TYPE = "application/vnd.oci.image.index.v1+json"
CONFIG_TYPE = "application/vnd.oci.image.config.v1+json"
LAYER_TYPE = "application/vnd.oci.image.layer.v1.tar"
PROGRAMS = ("sh", "cat", "ls", "stat", "id")
MTIME = 1700000000


def digest_of(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def entry(name, data=b"", **attributes):
    info = tarfile.TarInfo(name)
    data = data.encode() if isinstance(data, str) else data
    for key, value in {"size": len(data), "mtime": MTIME, **attributes}.items():
        setattr(info, key, value)
    return info, data


def folder(name, **attributes):
    return entry(name, **{"type": tarfile.DIRTYPE, "mode": 0o755, **attributes})


def symlink(name, target, **attributes):
    return entry(name, type=tarfile.SYMTYPE, linkname=str(target), **attributes)


def hard_link(name, target):
    return entry(name, type=tarfile.LNKTYPE, linkname=str(target))


def tar(*entries):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def gzipped(data):
    return gzip.compress(data, compresslevel=1, mtime=0)


def zstd(data):
    return subprocess.run(["zstd", "-1"], input=data, capture_output=True, check=True).stdout


@functools.cache
def base_layer():
    """A few of the host's programs, with their libraries."""
    programs = {f"bin/{name}": shutil.which(name, path=SYSTEM_PATH) for name in PROGRAMS}
    listing = subprocess.run(["ldd", *programs.values()], capture_output=True, text=True, check=True).stdout
    libraries = {path[1:]: path for path in re.findall(r"(/\S+) \(0x", listing)}
    return tar(*(entry(name, Path(path).read_bytes(), mode=0o755) for name, path in {**programs, **libraries}.items()),
               entry("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n"))


class Image:
    """`blobs` holds all its parts by digest. Keywords with a capital go into the configuration's "config"."""

    def __init__(self, *layers, compress=bytes, architecture="amd64", diff_ids=None, **process):
        self.blobs = {}
        self.platform = {"os": "linux", "architecture": architecture}
        rootfs = {"type": "layers", "diff_ids": diff_ids or [digest_of(layer) for layer in layers]}
        config = {**self.platform, "created": "2023-11-14T22:13:20Z", "config": process, "rootfs": rootfs}
        self.config = self.add(json.dumps(config).encode(), CONFIG_TYPE)
        self.layers = [self.add(compress(layer), LAYER_TYPE) for layer in layers]
        manifest = {"schemaVersion": 2, "mediaType": MANIFEST_TYPE, "config": self.config, "layers": self.layers}
        self.top = self.add(json.dumps(manifest).encode(), MANIFEST_TYPE)
        self.id = self.config["digest"]

    def add(self, data, media_type):
        self.blobs[digest_of(data)] = data
        return {"mediaType": media_type, "digest": digest_of(data), "size": len(data)}

    def behind_index(self, *others):
        """Puts an index on top, which lists the others first."""
        entries = [{**image.top, "platform": image.platform} for image in (*others, self)]
        for other in others:
            self.blobs.update(other.blobs)
        self.top = self.add(json.dumps({"schemaVersion": 2, "manifests": entries}).encode(), INDEX_TYPE)
        return self

    def damage(self, part):
        data = self.blobs[part["digest"]]
        self.blobs[part["digest"]] = data[:-1] + bytes([data[-1] ^ 1])
        return self


def layout_files(**images):
    entries = [{**image.top, "annotations": {"org.opencontainers.image.ref.name": tag}}
               for tag, image in images.items()]
    blobs = {"blobs/" + digest.replace(":", "/"): data
             for image in images.values() for digest, data in image.blobs.items()}
    return {**blobs, "oci-layout": b'{"imageLayoutVersion": "1.0.0"}',
            "index.json": json.dumps({"schemaVersion": 2, "manifests": entries}).encode()}


def tar_of(files):
    return tar(*(entry(name, data) for name, data in files.items()))


def docker_save(image, tag="app:1"):
    """The form from before Docker 25, where a layer that comes again is a symlink."""
    config, entries, seen = image.id.partition(":")[2] + ".json", [], {}
    names = [f"{number}/layer.tar" for number in range(len(image.layers))]
    for name, layer in zip(names, image.layers):
        first = seen.setdefault(layer["digest"], name)
        entries.append(entry(name, image.blobs[layer["digest"]]) if first == name else symlink(name, f"../{first}"))
    manifest = [{"Config": config, "RepoTags": [tag], "Layers": names}]
    return tar(*entries, entry(config, image.blobs[image.id]), entry("manifest.json", json.dumps(manifest)))


class ImageTest(KordonTest):
    def setUp(self):
        super().setUp()
        self.store = self.home / ".local/share/kordon/images"

    def layout(self, image=None, path="layout", **images):
        for name, data in layout_files(**(images or {"latest": image})).items():
            (self.scratch / path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.scratch / path / name).write_bytes(data)
        return self.scratch / path

    def archive(self, data, name="image.tar"):
        (self.scratch / name).write_bytes(data)
        return self.scratch / name

    def succeed(self, *arguments):
        done = self.kordon(*arguments)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return done.stdout

    def listed(self):
        return {image["id"]: image for image in json.loads(self.succeed("images", "--json"))}

    def root_of(self, image):
        return self.store / "roots" / image.id.partition(":")[2] / "rootfs"

    def files_in(self, image):
        root = self.root_of(image)
        return sorted(str(path.relative_to(root)) for path in root.rglob("*") if path.name != ".kordon-owners")

    def assert_refused(self, ref, *words):
        """The pull fails, and leaves no part of a root behind."""
        roots = list(self.store.glob("roots/*"))
        self.assert_fails(self.kordon("pull", ref), 125, *words)
        self.assertEqual((list(self.store.glob("roots/*")), list(self.store.glob("drafts/*/*"))), (roots, []))
