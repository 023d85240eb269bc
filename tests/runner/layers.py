"""Checks that includes point down."""

import re
from pathlib import Path, PurePosixPath
from typing import Optional

from .project import TOP

LAYERS = ("platform", "fs", "net", "sentry", "cli")  # from the bottom up
INCLUDE = re.compile(r'\s*#\s*include\s*(?:"([^"]+)"|<((?:platform|fs|sentry|cli)/[^>]+)>)')


def objection(source: PurePosixPath, header: PurePosixPath) -> Optional[str]:
    own, other = source.parts[0], header.parts[0]
    if own not in LAYERS:
        return None
    if header.is_relative_to("generated/calls"):
        other = "sentry"
    if ".." in header.parts:
        return "name headers from the top of the tree"
    if other == "tests" or (other in LAYERS and LAYERS.index(other) > LAYERS.index(own)):
        return f"{other}/ is above {own}/"
    for platform in ("platform/trap", "platform/kvm"):
        if header.is_relative_to(platform) and not source.is_relative_to(platform):
            return f"{platform} is reached only through platform/platform.h"
    return None


def upward_includes(files: list[Path]) -> list[str]:
    found = []
    for path in files:
        for number, line in enumerate((TOP / path).read_text().splitlines(), 1):
            match = INCLUDE.match(line)
            if match and (why := objection(PurePosixPath(path), PurePosixPath(match[1] or match[2]))):
                found.append(f"{path}:{number}: {line.strip()}: {why}\n")
    return found
