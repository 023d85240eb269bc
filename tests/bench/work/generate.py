"""Makes a load's inputs, and the answer that it must come to: generate.py LOAD FOLDER

Packages form a tree in which part N needs parts 2N+1 and 2N+2, and each adds its own modules' values to theirs.
"""

import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path

MODULES = 16
FUNCTIONS = 12
WHEELS, TARBALLS, GO_PACKAGES, TEST_FILES = 30, 40, 24, 40
CASES = 9


def needs(part: int, count: int) -> list[str]:
    return [f"part{child}" for child in (2 * part + 1, 2 * part + 2) if child < count]


def total(parts: int) -> int:
    return parts * sum(range(MODULES))


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def python_functions() -> str:
    return "".join(f"\n\ndef pick{i}(rows):\n    return sorted({{str(key): value * {i} for key, value in rows}})\n"
                   for i in range(FUNCTIONS))


def pip(folder: Path) -> int:
    modules = [f"m{i}" for i in range(MODULES)]
    for part in range(WHEELS):
        name, others = f"part{part}", needs(part, WHEELS)
        info = f"{name}-1.0.dist-info"
        terms = [f"{module}.VALUE" for module in modules] + [f"{other}.total()" for other in others]
        files = {f"{name}/m{i}.py": f"VALUE = {i}\n{python_functions()}" for i in range(MODULES)}
        files[f"{name}/__init__.py"] = "".join(f"import {other}\n" for other in others) + \
            f"from . import {', '.join(modules)}\ndef total(): return {' + '.join(terms)}\n"
        files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n" + \
            "".join(f"Requires-Dist: {other}\n" for other in others)
        files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
        with zipfile.ZipFile(folder / f"{name}-1.0-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
            for path, text in files.items():
                wheel.writestr(path, text)
    return total(WHEELS)


def npm(folder: Path) -> int:
    functions = "".join(f"exports.pick{i} = rows => rows.map(row => row * {i}).sort();\n" for i in range(FUNCTIONS))
    for part in range(TARBALLS):
        others = needs(part, TARBALLS)
        terms = [f'require("./lib/m{i}").value' for i in range(MODULES)] + [f'require("{other}")' for other in others]
        files = {f"lib/m{i}.js": f"exports.value = {i};\n{functions}" for i in range(MODULES)}
        files["index.js"] = f"module.exports = {' + '.join(terms)};\n"
        files["package.json"] = json.dumps({"name": f"part{part}", "version": "1.0.0",
                                            "dependencies": dict.fromkeys(others, "1.0.0")})
        with tarfile.open(folder / f"part{part}.tgz", "w:gz") as tarball:
            for path, text in files.items():
                member = tarfile.TarInfo(f"package/{path}")
                member.size = len(text)
                tarball.addfile(member, io.BytesIO(text.encode()))
    sources = {f"part{part}": f"file:{folder}/part{part}.tgz" for part in range(TARBALLS)}
    write(folder / "package.json", json.dumps({"name": "app", "dependencies": sources}))
    return total(TARBALLS)


def go(folder: Path) -> int:
    write(folder / "go.mod", "module app\n\ngo 1.19\n")
    write(folder / "main.go", 'package main\nimport ("fmt"; "app/part0")\nfunc main() { fmt.Println(part0.Total()) }\n')
    for part in range(GO_PACKAGES):
        name, others = f"part{part}", needs(part, GO_PACKAGES)
        for i in range(MODULES):
            write(folder / name / f"m{i}.go",
                  f'package {name}\nimport ("fmt"; "sort")\nfunc value{i}() int {{ return len(Pick{i}({i})) }}\n'
                  f"func Pick{i}(count int) (rows []string) {{\n"
                  "for n := 0; n < count; n++ { rows = append(rows, fmt.Sprint(n)) }\nsort.Strings(rows)\nreturn\n}\n")
        terms = [f"value{i}()" for i in range(MODULES)] + [f"{other}.Total()" for other in others]
        write(folder / name / "total.go", f"package {name}\n" + "".join(f'import "app/{other}"\n' for other in others) +
              f"func Total() int {{ return {' + '.join(terms)} }}\n")
    return total(GO_PACKAGES)


TESTS = f"""import json, subprocess
import pytest

@pytest.mark.parametrize("n", range({2 * CASES + 1}))
def test_json_comes_back(n):
    assert json.loads(json.dumps({{"n": [n] * n}})) == {{"n": [n] * n}}

@pytest.mark.parametrize("n", range({CASES}))
def test_output_is_captured(n, capfd):
    print(n)
    assert capfd.readouterr().out == f"{{n}}\\n"

def test_a_file_is_written(tmp_path):
    (tmp_path / "file").write_text("text")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["text"]

def test_a_child_answers():
    assert subprocess.check_output(["echo", "hello"]) == b"hello\\n"
"""


def pytest(folder: Path) -> int:
    for i in range(TEST_FILES):
        write(folder / f"test_{i}.py", f"# Part {i}.\n{TESTS}")
    return TEST_FILES * (3 * CASES + 3)


def nginx(folder: Path) -> None:
    write(folder / "page.html", "".join(f"<p>Paragraph {i} of the page.</p>\n" for i in range(128)))


def main() -> None:
    folder = Path(sys.argv[2])
    folder.mkdir()
    answer = {"pip": pip, "npm": npm, "go": go, "pytest": pytest, "nginx": nginx, "eight": pytest}[sys.argv[1]](folder)
    if answer is not None:
        write(folder / "answer", str(answer))


if __name__ == "__main__":
    main()
