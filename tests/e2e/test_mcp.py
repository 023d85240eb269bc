"""`kordon mcp`, through the official client, and on the wire for what that client would never send."""

import base64
import json
import subprocess
import unittest
from pathlib import Path

from clients import client_command
from sandboxes import SandboxTest
from support import PATIENCE, wait_until, write

TOOLS = ["run", "run_python", "read_file", "write_file", "list_files", "diff", "snapshot", "rollback"]
PNG = b"\x89PNG\r\n\x1a\n"


def text_of(result):
    return "".join(block.get("text", "") for block in result["content"])


def ask(process, request):
    process.stdin.write((request if isinstance(request, str) else json.dumps(request)) + "\n")
    process.stdin.flush()
    return json.loads(process.stdout.readline())


class ClientTest(SandboxTest):
    def connect(self, *flags):
        command = client_command("mcp.mjs", self.scratch) + self.command("mcp", *flags)
        self.client = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **self.options({}))
        self.addCleanup(self.client.__exit__, None, None, None)
        return ask(self.client, {})

    def disconnect(self):
        self.client.stdin.close()
        self.assertEqual(self.client.wait(PATIENCE), 0)

    def call(self, tool, **arguments):
        return ask(self.client, {"tool": tool, "args": arguments})

    def works(self, tool, **arguments):
        result = self.call(tool, **arguments)
        self.assertIs(result.get("isError"), False, result)
        return text_of(result)

    def fails(self, tool, **arguments):
        result = self.call(tool, **arguments)
        self.assertIs(result.get("isError"), True, result)
        return text_of(result)

    def test_commands_share_one_sandbox_and_their_results_are_bounded(self):
        greeting = self.connect()
        self.assertEqual((greeting["server"]["name"], [tool["name"] for tool in greeting["tools"]]), ("kordon", TOOLS))
        self.assertEqual(self.works("run", command="echo kept >/tmp/note; sleep 1000 &"), "[no output]")
        self.assertEqual(self.works("run", command="cat note - && pgrep -c sleep", cwd="/tmp", stdin="é\n"),
                         "kept\né\n1\n")
        self.assertEqual(self.fails("run", command="echo out; echo err >&2; exit 3"),
                         "out\n[stderr]\nerr\n[exit code 3]")
        self.assertEqual(self.works("run", command=r"printf 'a\377\0b'"), "a\ufffd\0b")
        flood = self.works("run", command="seq 1000000")
        self.assertRegex(flood, r"(?s)\A1\n2\n.*\[truncated: \d+ bytes were cut here\].*\n1000000\n\Z")
        self.assertLess(len(flood), 34000)
        self.assertIn("timed out", self.fails("run", command="sleep 1000", timeout=0.1))
        self.assertIn("'command'", self.fails("run", command=5))
        self.assertIn("no argument 'allow'", self.fails("run", command="true", allow="example.com"))
        self.assertIn("no such tool", self.call("apply")["thrown"])
        self.assertIn("thrown", ask(self.client, {"tool": "run", "args": {"command": "sleep 999"}, "cancelAfter": 300}))
        wait_until(lambda: self.works("run", command="pgrep -c sleep") == "1\n", "the cancelled command is gone")
        self.disconnect()
        self.assertEqual(list(self.sandboxes.iterdir()), [])

    def test_files_change_in_the_sandbox_alone_and_denials_are_told_once(self):
        write(self.project / "old.txt", "old\n")
        write(self.project / ".env", "KEY=1\n")
        self.connect()
        self.works("write_file", path="a/b/new.txt", content="é" * 20000)
        self.works("write_file", path="old.txt", content="more\n", append=True)
        self.assertEqual(self.works("read_file", path="old.txt"), "old\nmore\n")
        self.assertEqual(self.works("read_file", path="a/b/new.txt", limit=3),
                         "é[truncated: 39998 more bytes follow; read on from the offset 2]")
        self.assertIn("7232 more bytes", self.works("read_file", path="a/b/new.txt"))
        self.assertEqual(self.works("read_file", path="a/b/new.txt", offset=39996), "éé")
        for data in (b"\0", b"\0\xff", bytes(range(256)) + b"xy"):
            encoded = base64.b64encode(data).decode()
            self.works("write_file", path="/tmp/data", content=encoded, encoding="base64")
            self.assertEqual(self.works("read_file", path="/tmp/data", encoding="base64"), encoded)
        self.assertIn("binary", self.fails("read_file", path="/tmp/data"))
        self.assertIn("not base64", self.fails("write_file", path="x", content="*", encoding="base64"))
        self.assertIn("No such file", self.fails("read_file", path="missing"))
        self.assertIn("Is a directory", self.fails("read_file", path="a"))
        self.assertEqual(self.works("list_files").partition("[")[0], "a/\nold.txt\t9\n")
        self.works("run", command="mkdir /tmp/many; cd /tmp/many; touch $(seq 10000 19999)")
        self.assertRegex(self.works("list_files", path="/tmp/many"), r"\[truncated: \d+ more entries")
        self.assertIn("+more\n", self.works("diff"))
        self.assertIn("a/b/new.txt", self.works("diff", stat=True))
        self.assertEqual(sorted(path.name for path in self.project.iterdir()), [".env", "old.txt"])

        self.assertRegex(self.fails("run", command="cat .env"), r"denied by policy: the file \S+/\.env")
        self.assertIn("denied by policy: the lookup kordon.test", self.fails("run", command="getent hosts kordon.test"))
        self.assertNotIn("denied", self.works("run", command="true"))

    def test_python_keeps_its_variables_through_errors_and_timeouts(self):
        self.connect()
        self.assertEqual(self.works("run_python", code="x = 6\nprint('set')"), "set\n")
        self.assertEqual(self.works("run_python", code="import os\nos.system('echo child')\nx * 7"), "child\n42\n")
        error = self.fails("run_python", code="def f():\n    1 / 0\nf()")
        self.assertRegex(error, r"(?s)<cell 3>.*1 / 0.*ZeroDivisionError")
        self.assertNotIn("interpreter.py", error)
        self.assertIn("SyntaxError", self.fails("run_python", code="("))
        self.assertIn("timed out", self.fails("run_python", code="while True: pass", timeout=1))
        self.assertEqual(self.works("run_python", code="x"), "6\n")
        self.fails("run_python", code="import signal\nsignal.signal(signal.SIGIO, signal.SIG_IGN)\nwhile True: pass",
                   timeout=1)
        self.assertIn("starts anew", self.works("run_python", code="import os; x = 1"))
        self.assertIn("variables are gone", self.fails("run_python", code="os._exit(0)"))
        self.assertIn("NameError", self.fails("run_python", code="x"))

    @unittest.skipUnless(Path("/usr/lib/python3/dist-packages/matplotlib").is_dir(), "matplotlib is missing")
    def test_figures_come_back_as_images(self):
        self.connect()
        code = "import matplotlib.pyplot as p; p.plot([1, 2]); p.show(); p.bar([1], [3]); p.savefig('bar.png')"
        images = [block for block in self.call("run_python", code=code)["content"] if block["type"] == "image"]
        self.assertEqual([(one["mimeType"], base64.b64decode(one["data"])[:8]) for one in images],
                         [("image/png", PNG)] * 2)
        self.assertNotEqual(images[0], images[1])
        self.assertEqual(self.call("run_python", code="1")["content"], [{"type": "text", "text": "1\n"}])
        self.assertEqual(self.call("read_file", path="bar.png")["content"][0]["type"], "image")

    def test_a_rollback_brings_back_files_and_variables_but_no_time_and_no_older_policy(self):
        self.connect("--name", "box", "--timeout", "1h", "--cpu-time", "1h")
        self.assertIn("no such snapshot", self.fails("rollback"))
        self.works("run_python", code="x = 1; open('note', 'w').write('first')")
        self.assertEqual(self.works("snapshot", name="../first"), "Saved as ../first.")
        self.works("run_python", code="x = 2; open('note', 'w').write('second')")
        self.assertEqual(self.works("snapshot"), "Saved as snapshot-2.")
        for name, expected in (("../first", "(1, 'first')\n"), (None, "(2, 'second')\n")):
            self.works("rollback", name=name)
            self.assertEqual(self.works("run_python", code="x, open('note').read()"), expected)
        policy = self.state()["policy"]
        self.assertNotIn("1h", (policy["timeout"], policy["cpu-time"]))
        self.succeed("update", "--deny", "kordon.test", "box")
        self.assertIn("changed the policy", self.fails("rollback"))
        self.stop()
        self.assertIn("the sandbox has ended", self.fails("rollback"))

    def test_a_name_keeps_the_changes_for_the_user_and_for_the_next_server(self):
        flags = ("--name", "box", "--memory", "1g", "--timeout", "1h")
        self.connect(*flags)
        self.works("write_file", path="note", content="kept\n")
        self.works("snapshot")
        self.works("rollback")
        self.assert_fails(self.kordon("mcp", *flags), 125, "in use")
        self.disconnect()
        self.assertEqual([path.name for path in self.sandboxes.iterdir()], ["box"])
        self.assert_fails(self.kordon("mcp", "--name", "box"), 125, "other flags")
        self.connect(*flags)
        self.assertEqual(self.works("run", command="cat note"), "kept\n")
        self.disconnect()
        self.succeed("apply", "box")
        self.assertEqual((self.project / "note").read_text(), "kept\n")


class WireTest(SandboxTest):
    def test_bad_messages_get_the_protocols_errors_and_a_killed_server_leaves_nothing(self):
        self.become_ordinary_user()
        server = self.start("mcp")
        ping = {"jsonrpc": "2.0", "id": "last", "method": "ping"}
        for message, code in (("{", -32700), ("{} {}", -32700), ("[" * 1000, -32700), ('"' + "x" * (33 << 20), -32700),
                              ([ping], -32600), ({**ping, "id": {}}, -32600), ({**ping, "jsonrpc": "1"}, -32600),
                              ({**ping, "method": "resources/list"}, -32601),
                              ({**ping, "method": "tools/call", "params": {"name": "run", "arguments": 1}}, -32602)):
            self.assertEqual(ask(server, message)["error"]["code"], code, str(message)[:50])
        server.stdin.write('\r\n{"jsonrpc": "2.0", "method": "notifications/unknown"}\r\n')
        self.assertEqual(ask(server, ping), {"jsonrpc": "2.0", "id": "last", "result": {}})
        for asked, given in (("2024-11-05", "2024-11-05"), ("1999-01-01", "2025-11-25")):
            greeting = ask(server, {**ping, "method": "initialize", "params": {"protocolVersion": asked}})
            self.assertEqual(greeting["result"]["protocolVersion"], given)
        self.assertEqual(len(self.names()), 1)
        server.kill()
        wait_until(lambda: not list(self.sandboxes.iterdir()), "its sandbox is gone")

    def test_a_bad_flag_ends_it_before_it_serves(self):
        self.assert_fails(self.kordon("mcp", "--memory", "lots"), 125, "--memory")
        self.assert_fails(self.kordon("mcp", "bash"), 125, "bash")
