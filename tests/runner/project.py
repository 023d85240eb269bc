"""Where the project's files are."""

from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
BUILD = TOP / "build"
SOURCE_FOLDERS = (".ci", "cli", "docs", "fs", "net", "packaging", "platform", "sentry", "syscall-tables", "tests")


def source_files() -> list[Path]:
    """Relative to TOP. It does not ask git, since a tarball can be tested too."""
    found = (path for folder in SOURCE_FOLDERS for path in (TOP / folder).rglob("*") if path.is_file())
    return [Path("dev"), *sorted(path.relative_to(TOP) for path in found)]


def with_suffix(files: list[Path], *suffixes: str) -> list[Path]:
    return [path for path in files if path.suffix in suffixes]
