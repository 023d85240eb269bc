"""Writes or checks the page docs/allowlists.md: allowlist_page.py write|check PAGE"""

import sys
from pathlib import Path

from gen_filters import rows

TABLES = Path(__file__).with_name("host")

PAGE = """\
# Allowlists

These are the host calls that each of Kordon's processes may make. A call with † is allowed only with the arguments that
its table in `syscall-tables/host/` lists. `./dev docs` writes this page from those tables.

| Who | Table | Count | Calls |
|---|---|--:|---|
{rows}
So a sentry has {least} calls, or {most} with `rw` mounts. Only `--network host` takes it past 50, to {networked}.
"""

# In the order of the page. Every table must be here.
PURPOSES = {
    "guest": "Guest code, on the trap platform",
    "mapper": "A stub's mapper",
    "stub": "The tasks that make stubs, and the outer bound of all a stub's tasks",
    "sentry": "The sentry",
    "trap": "and on the trap platform",
    "kvm": "and on the KVM platform",
    "watch": "and in a mount namespace",
    "changes": "and there with `rw` mounts",
    "network": "and under `--network host`",
    "broker": "The broker",
    "warden": "The warden",
    "image": "Both halves of the image helper",
    "image-fetch": "The half that fetches",
    "image-unpack": "The half that unpacks",
    "debug": "The helper that unwinds stacks",
}


def allowed(name: str) -> dict[str, bool]:
    """For each call, whether it is allowed whatever its arguments."""
    calls: dict[str, bool] = {}
    for first, second, *conditions in rows(TABLES / f"{name}.tbl"):
        if first == "include":
            for call, freely in allowed(Path(second).stem).items():
                calls[call] = calls.get(call, False) or freely
        elif first != "default" and second in ("allow", "notify"):
            calls[first] = calls.get(first, False) or not conditions
    return calls


def row(name: str) -> str:
    calls = allowed(name)
    shown = ", ".join(call.lower() + ("" if freely else "†") for call, freely in sorted(calls.items()))
    return f"| {PURPOSES[name]} | `{name}` | {len(calls)} | {shown} |\n"


def count(*names: str) -> int:
    return len({call for name in names for call in allowed(name)})


def page() -> str:
    names = sorted((path.stem for path in TABLES.glob("*.tbl")), key=list(PURPOSES).index)
    usual = ("sentry", "trap", "watch")
    return PAGE.format(rows="".join(map(row, names)), least=count(*usual), most=count(*usual, "changes"),
                       networked=count(*usual, "changes", "network"))


def main() -> None:
    action, path = sys.argv[1], Path(sys.argv[2])
    if action == "write":
        path.write_text(page())
    elif not path.exists() or path.read_text() != page():
        sys.exit(f"{path} is out of date; run ./dev docs")


if __name__ == "__main__":
    main()
