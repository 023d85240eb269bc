#!/usr/bin/python3
"""Times `kordon do` on a stored image and on the same folder as --rootfs, in turns, and prints the ratio."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from layers import Image, base_layer, docker_save  # noqa: E402
from support import KORDON  # noqa: E402


def start(flag: str, root: Path) -> float:
    began = time.perf_counter()
    subprocess.run([KORDON, "do", flag, root, "sh", "-c", ":"], stdin=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - began) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    count = parser.parse_args().count
    with tempfile.TemporaryDirectory() as name:
        os.environ["XDG_DATA_HOME"] = name
        archive = Path(name, "image.tar")
        archive.write_bytes(docker_save(Image(base_layer())))
        subprocess.run([KORDON, "pull", archive], check=True)
        root, = Path(name).glob("kordon/images/roots/*/rootfs")
        rounds = [(start("--image", archive), start("--rootfs", root)) for _ in range(count)]
    image, rootfs = map(statistics.median, zip(*rounds))
    print(f"--image {image:.2f} ms, --rootfs {rootfs:.2f} ms, ratio {image / rootfs:.2f}")


if __name__ == "__main__":
    main()
