"""Policy files, their schema, environment files and annotations."""

import json
import re
import unittest
from pathlib import Path

from bundles import BundleTest
from support import KordonTest, write

try:
    import jsonschema
except ImportError:
    jsonschema = None

TOP = Path(__file__).resolve().parents[2]
FIXTURE = TOP / "tests/fixtures/policy-1.json"
SCHEMA = json.loads((TOP / "packaging/policy.schema.json").read_text())
ENCODINGS = (("utf-8", "", "\n"), ("utf-8", "\ufeff", "\r\n"), ("utf-16-le", "\ufeff", "\r\n"),
             ("utf-16-be", "\ufeff", "\r"))
TEXT = "é€😀 // # /* not comments */,]"


class PolicyTest(KordonTest):
    def policy(self, policy, name="policy.json"):
        return ["--policy", write(self.scratch / name, policy if isinstance(policy, str) else json.dumps(policy))]

    def saved_variously(self, text):
        file = self.scratch / "file"
        for encoding, mark, line_break in ENCODINGS:
            file.write_bytes((mark + text.replace("\n", line_break)).encode(encoding))
            yield file


class Files(PolicyTest):
    def test_the_first_format_is_read(self):
        for name in ("private.db", "public.db"):
            write(self.project / name)
        script = f"echo $GREETING $PWD $(nproc) $(ls {self.project}) $(grep MemTotal /proc/meminfo)"
        self.assertEqual(self.shell(script, "--policy", FIXTURE), "hello /tmp 1 public.db MemTotal: 131072 kB\n")

    def test_flags_replace_values_and_add_to_lists(self):
        for name in "abc":
            write(self.project / name)
        policy = self.policy({"timeout": "1ms", "env": ["A=file", "B=file"], "hide": ["a", "b"], "rootfs": "missing"})
        self.assert_fails(self.kordon("do", *policy, "true"), 125, self.scratch / "missing")
        self.assert_fails(self.kordon("do", *policy, "--image", "./none", "true"), 125, "none")
        policy = self.policy({"timeout": "1ms", "env": ["A=file", "B=file"], "hide": ["a", "b"]})
        self.assertEqual(self.shell("echo $A $B *", "-e", "B=flag", "--timeout", "0", "--show", "b", "--hide", "c",
                                    *policy), "file flag b\n")

    def test_host_paths_start_at_the_files_folder(self):
        write(self.scratch / "data/vars", "A=1\n")
        policy = self.policy({"volume": ["data:/data:ro"], "env_file": ["data/vars"], "report": "report.json"})
        self.assertEqual(self.shell("echo $A /data/*", *policy), "1 /data/vars\n")
        self.assertTrue((self.scratch / "report.json").exists())

    def test_it_does_not_matter_how_an_editor_saves_it(self):
        text = f'// one\n{{ # two\n "env": ["A={TEXT}", /* three\n*/ ],\n}} // four'
        for file in self.saved_variously(text):
            self.assertEqual(self.do("--policy", file, "printenv", "A"), TEXT + "\n")
        for file in self.saved_variously(f"A={TEXT}\n\n  # comment\nB=2"):
            self.assertEqual(self.do("--env-file", file, "printenv", "A", "B"), TEXT + "\n2\n")

    def test_a_mistake_is_named_and_nothing_runs(self):
        for text, *words in (
                ('{"dney": []}', "'dney'", "'deny'"), ('{"Timeout": 1}', "'Timeout'", "'timeout'"),
                ('{"maxOutput": 1}', "'max-output'"), ('{"limits": {}}', "'limits'", "--help"),
                ('{"deny": [],\n"d\\u0065ny": []}', "line 2", "'deny'"), ('{"cpu-time": 1, "cpu_time": 2}', "repeats"),
                ('{"env": {"A": "1", "A": "2"}}', "'A'"), ('{"deny\\u0000": []}', "zero byte"),
                ('{"hide": "a"}', "hide", "array"), ('{"hide": [1]}', "hide[0]"), ('{"timeout": null}', "timeout"),
                ('{"timeout": "soon"}', "timeout soon"), ('{"pids": "9"}', "pids"), ('{"memory": "1k"}', "8m"),
                ('{"version": 2, "new": 1}', "newer"), ("{'pids': 1}", "quote"), ('{\n\n"pids" 1}', "line 3"),
                ('{} {"pids": 1}', "line 1"), ("{} /*", "comment"), ("[]", "object"), ("", "empty"),
                ("{" * 100, "deep"), ("{}\0", "zero byte")):
            with self.subTest(text):
                self.assert_fails(self.kordon("do", *self.policy(text), "echo", "ran"), 125, "policy.json", *words)


@unittest.skipUnless(jsonschema, "no jsonschema")
class Schema(PolicyTest):
    SAMPLES = (None, True, 0, 1, 1.5, -1, 2**24, "", "64m", "30s", "kill", [], ["a:/b"], [""], [1], {}, {"A": "b"},
               {"A": 1}, [{"show": "a"}], [{"hide": "a"}])
    # What only the parser can know: that there is no such file, and the range of a size.
    BEYOND_THE_SCHEMA = re.compile("cannot read|out of range")

    def test_it_has_a_key_for_each_flag(self):
        flags = self.kordon("do", "--help").stdout.partition("Flags:")[2].partition("--policy")[0]
        keys = {key for key in SCHEMA["properties"] if "_" not in key} - {"$schema", "version"}
        self.assertEqual(keys, set(re.findall(r"^ +(?:-., )?--([a-z-]+)", flags, re.MULTILINE)))

    def test_it_takes_what_the_parser_takes(self):
        jsonschema.Draft202012Validator.check_schema(SCHEMA)
        validator = jsonschema.Draft202012Validator(SCHEMA)
        validator.validate(json.loads(FIXTURE.read_text()))
        # A second file, which is read only if the first is good, keeps the sandbox from starting.
        stop = self.policy("", "stop")
        for key in (*SCHEMA["properties"], "unknown"):
            for value in self.SAMPLES if "_" not in key else ([], "30s"):
                error = self.kordon("do", *self.policy({key: value}), *stop, "true").stderr
                if not self.BEYOND_THE_SCHEMA.search(error):
                    self.assertEqual(validator.is_valid({key: value}), "stop is empty" in error, (key, value, error))


class Annotations(BundleTest):
    def run_with(self, annotations, script="echo ran", *flags):
        self.config["annotations"] = {f"dev.kordon.{key}": value for key, value in annotations.items()}
        self.save(script)
        return self.kordon(*flags, "run", "box")

    def test_single_settings_go_on_top_of_the_whole_policy(self):
        done = self.run_with({"memory": "32m", "policy": '{"memory": "64m", "cpus": 1}'},
                             "echo $(nproc) $(grep MemTotal /proc/meminfo)")
        self.assertEqual(done.stdout, "1 MemTotal: 32768 kB\n", done.stderr)

    def test_the_limits_hold(self):
        self.assertEqual(self.run_with({"timeout": "0.2"}, "sleep 600").returncode, 124)
        self.assertEqual(self.run_with({"cpu-time": "0.2"}, "while :; do :; done").returncode, 137)
        done = self.run_with({"max-output": "6"}, "yes")
        self.assertEqual((done.returncode, done.stdout), (137, "y\ny\ny\n"))

    def test_an_unknown_one_is_an_error(self):
        self.assert_fails(self.run_with({"timeuot": "1"}), 1, "dev.kordon.timeuot", "'timeout'")
        self.assert_fails(self.run_with({"policy": '{"alow": []}'}), 1, "'alow'", "'allow'")

    def test_they_reach_the_host_only_with_the_operators_leave(self):
        file = self.scratch / "file"
        for key, value in (("report", file), ("audit", file), ("audit-key", file), ("ca-file", [file]),
                           ("secret", ["HOME@localhost"]), ("publish", ["1:1"]), ("on-violation", "snapshot")):
            whole = json.dumps({key: value}, default=str)
            for annotations in ({key: str(value[0] if isinstance(value, list) else value)}, {"policy": whole}):
                self.assert_fails(self.run_with(annotations), 1, f"--trust-annotations={key}")
        self.assert_fails(self.run_with({"report": str(file)}, "true", "--trust-annotations=audit"), 1, "report")
        for key in ("env", "env-file", "volume", "rootfs", "diff"):
            self.assert_fails(self.run_with({key: "HOME"}, "true", "--trust-annotations"), 1, "does not apply")
        self.assertFalse(file.exists())
        self.run_with({"report": str(file)}, "exit 3", "--trust-annotations=audit,report")
        self.assertEqual(json.loads(file.read_text())["exit_code"], 3)
