// Drives `kordon serve` with E2B's own package: node serve.mjs SCENARIO JSON. The environment says where the server is.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { ALL_TRAFFIC, Sandbox, Volume } from "e2b";

const PATIENCE_MS = 60_000;
const { equal, deepEqual, match, ok, rejects } = assert;

async function until(condition) {
	for (const deadline = Date.now() + PATIENCE_MS; !(await condition()); await sleep(20))
		ok(Date.now() < deadline, `gave up waiting for ${condition}`);
}

const output = async (sandbox, command, options) => (await sandbox.commands.run(command, options)).stdout;
const ids = async (options) => (await Sandbox.list(options).nextItems()).map((info) => info.sandboxId);
const secondsLeft = async (sandbox) => ((await sandbox.getInfo()).endAt - Date.now()) / 1000;

// Names below localhost do not resolve everywhere, so this dials loopback and only sends the name.
function visit(host, path, options = {}) {
	const port = host.split(":")[1];
	return http.request({ host: "127.0.0.1", port, path, ...options, headers: { host, ...options.headers } });
}

async function fetchFrom(host, path, options = {}) {
	const [response] = await once(visit(host, path, options).end(options.body), "response");
	return { status: response.statusCode, headers: response.headers, body: Buffer.concat(await response.toArray()) };
}

// Keeps a number in memory, and adds one for each line that it is sent.
const COUNTER = `mkfifo /tmp/in /tmp/out
	(n=0; while read _ </tmp/in; do n=$((n + 1)); echo $n >/tmp/out; done) >/dev/null 2>&1 &`;
const count = async (sandbox) => Number(await output(sandbox, "echo >/tmp/in; cat /tmp/out"));

const WEB_SERVER = `
import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def reply(self, body):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "keep-alive")
        self.end_headers()
        self.wfile.write(body)
    def do_POST(self):
        self.reply(self.rfile.read(int(self.headers["Content-Length"])))
    def do_GET(self):
        if not self.headers["Upgrade"]:
            return self.reply(str(self.headers).encode())
        self.wfile.write(b"HTTP/1.1 101 Switching\\r\\nUpgrade: shout\\r\\nConnection: Upgrade\\r\\n\\r\\n")
        self.wfile.write(self.rfile.readline().upper())
http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
`;

async function reaches(sandbox, host, port) {
	return (await output(sandbox, `(: </dev/tcp/${host}/${port}) 2>/dev/null && echo yes || echo no`)) === "yes\n";
}

const scenarios = {
	async sandboxes() {
		const first = await Sandbox.create({ metadata: { team: "a b&c=é" }, envs: { A: "1" }, timeoutMs: 100_000 });
		const second = await Sandbox.create();
		const info = await first.getInfo();
		deepEqual([info.state, info.templateId, info.metadata, info.memoryMB], ["running", "base", { team: "a b&c=é" }, 256]);
		deepEqual(await ids(), [second.sandboxId, first.sandboxId]);
		deepEqual(await ids({ query: { metadata: { team: "a b&c=é" } } }), [first.sandboxId]);
		deepEqual(await ids({ query: { startedAfter: new Date(+info.startedAt + 1) } }), [second.sandboxId]);
		deepEqual(await ids({ query: { template: "other" } }), []);
		const pages = Sandbox.list({ limit: 1, order: "asc" });
		equal((await pages.nextItems())[0].sandboxId, first.sandboxId);
		equal((await pages.nextItems())[0].sandboxId, second.sandboxId);
		ok(!pages.hasNext);

		ok((await secondsLeft(first)) <= 100);
		const again = await Sandbox.connect(first.sandboxId, { timeoutMs: 500_000 });
		await Sandbox.connect(first.sandboxId, { timeoutMs: 1000 });
		ok((await secondsLeft(first)) > 400, "to connect never shortens its life");
		equal(await output(again, "echo $A; head -c 3000000 /dev/urandom >/tmp/big"), "1\n");
		const [usage] = await first.getMetrics();
		equal(usage.memTotal, 256 << 20);
		ok(usage.memUsed > 3e6 && usage.diskUsed > 3e6 && usage.diskTotal === 128 << 20 && usage.cpuUsedPct > 0);

		const doomed = await first.commands.run("sleep 1000", { background: true });
		equal(await first.kill(), true);
		await rejects(doomed.wait(), /sandbox has ended/);
		deepEqual([await first.kill(), await first.isRunning(), await second.isRunning()], [false, false, true]);
		await rejects(Sandbox.connect(first.sandboxId), { name: "SandboxNotFoundError" });
		await second.setTimeout(1000);
		await until(async () => (await ids()).length === 0);
	},

	async pausing() {
		const sandbox = await Sandbox.create();
		const cat = await sandbox.commands.run("cat", { background: true, stdin: true });
		await sandbox.setTimeout(2000);
		deepEqual([await sandbox.pause(), await sandbox.pause(), await sandbox.isRunning()], [true, false, false]);
		deepEqual([await ids({ query: { state: ["paused"] } }), await ids({ query: { state: ["running"] } })], [[sandbox.sandboxId], []]);
		await rejects(sandbox.files.read("/etc/passwd"), /is paused/);

		const sleeper = await Sandbox.create({ timeoutMs: 2000, lifecycle: { onTimeout: "pause", autoResume: true } });
		await until(async () => (await sleeper.getInfo()).state === "paused");
		equal(await output(sleeper, "echo awake"), "awake\n");
		equal((await sleeper.getInfo()).state, "running");

		// Its first deadline has passed meanwhile.
		await sandbox.connect();
		await cat.sendStdin("still here");
		await cat.closeStdin();
		equal((await cat.wait()).stdout, "still here");
	},

	async copies() {
		const origin = await Sandbox.create({ envs: { A: "old", B: "old" } });
		await origin.commands.run(COUNTER);
		equal(await count(origin), 1);
		await origin.files.write("note", "before");
		const { snapshotId } = await origin.createSnapshot();
		await origin.files.write("note", "after");
		equal(await count(origin), 2);

		const restored = await Sandbox.create(snapshotId, { envs: { B: "new" } });
		deepEqual([await count(restored), await output(restored, "echo $A $B $(cat note)")], [2, "old new before\n"]);
		const [left, right] = await origin.fork({ count: 2 });
		deepEqual([await count(left), await count(left), await count(right), await count(origin)], [3, 4, 3, 3]);
		equal(await output(right, "echo $A $(cat note)"), "old after\n");

		await restored.createSnapshot({ name: "named" });
		await left.createSnapshot({ name: "named" });
		const listed = async (pages) => (await pages.nextItems()).map((info) => info.snapshotId);
		deepEqual([await listed(Sandbox.listSnapshots()), await listed(origin.listSnapshots())], [["named", snapshotId], [snapshotId]]);
		equal(await count(await Sandbox.create("named")), 5);
		await rejects(origin.createSnapshot({ name: "../up" }), /name may have/);
		await rejects(origin.createSnapshot({ name: "base" }), /one of the server's templates/);
		deepEqual([await Sandbox.deleteSnapshot(snapshotId), await Sandbox.deleteSnapshot(snapshotId)], [true, false]);
		await rejects(Sandbox.create(snapshotId), /no template or snapshot/);
		equal(await count(restored), 3);
	},

	async images({ layout }) {
		const sandbox = await Sandbox.create("app");
		equal(await output(sandbox, "cat /note; id -u; pwd; ls -A /work"), "image\n1000\n/srv\n");
		equal(await output(sandbox, "id -u; echo $HOME", { user: "root" }), "0\n/root\n");
		await rejects(sandbox.files.write("/note", "mine"), /Permission denied/);
		await sandbox.files.write("/note", "root's", { user: "root" });
		await sandbox.files.write("~/own", "", { user: "user" });
		equal((await sandbox.files.getInfo("/home/app/own")).owner, "app");
		await rejects(sandbox.commands.run("true", { user: "stranger" }), /no user 'stranger'/);
		for (const name of [layout, "../base", "--help"])
			await rejects(Sandbox.create(name), /no template or snapshot/);
	},

	async commands() {
		const sandbox = await Sandbox.create({ envs: { A: "sandbox", B: "sandbox" } });
		const { commands } = sandbox;
		equal(await output(sandbox, "echo $A $B $PWD", { envs: { B: "é" }, cwd: "/usr" }), "sandbox é /usr\n");
		await rejects(commands.run("echo out; echo err >&2; exit 3"), { exitCode: 3, stdout: "out\n", stderr: "err\n" });
		await rejects(commands.run("true", { cwd: "/missing" }), { name: "InvalidArgumentError" });
		equal((await output(sandbox, "seq 300000")).length, 1988895);
		equal(await output(sandbox, "cat; (sleep 1000; echo late) & echo left"), "left\n");

		// Each line arrives while the command waits for the answer to it.
		let seen = "";
		const talk = await commands.run("echo $$; read word; echo $word >&2; wc -c", { background: true, stdin: true, onStdout: (text) => (seen += text) });
		await until(() => seen === `${talk.pid}\n`);
		await commands.sendStdin(talk.pid, "hello\n");
		await until(() => talk.stderr === "hello\n");
		deepEqual((await commands.list()).map(({ pid, cmd }) => [pid, cmd]), [[talk.pid, "/bin/bash"]]);
		await talk.disconnect();
		const resumed = await commands.connect(talk.pid);
		await resumed.sendStdin(randomBytes(1 << 20));
		await resumed.closeStdin();
		equal((await resumed.wait()).stdout, "1048576\n");

		const sleeper = await commands.run("sleep 999", { background: true });
		await rejects(sleeper.sendStdin("x"), /stdin is closed/);
		deepEqual([await sleeper.kill(), await sleeper.kill(), await commands.list()], [true, false, []]);
		await rejects(sleeper.wait(), { exitCode: -1, error: "signal: Killed" });
		await rejects(commands.run("sleep 998 | cat", { timeoutMs: 300 }), { name: "TimeoutError" });
		await until(async () => (await output(sandbox, "pgrep -c sleep")) === "1\n");
	},

	async terminals() {
		const { pty } = await Sandbox.create();
		let screen = "";
		const onData = (bytes) => (screen += Buffer.from(bytes));
		const shell = await pty.create({ cols: 100, rows: 30, onData });
		const type = (text) => pty.sendInput(shell.pid, Buffer.from(text));
		await type("stty size; echo $TERM\n");
		await until(() => screen.includes("30 100\r\nxterm-256color\r\n"));
		await pty.resize(shell.pid, { cols: 50, rows: 10 });
		await shell.disconnect();
		const again = await pty.connect(shell.pid, { onData });
		await type("sh -c 'stty size; exec sleep 1000'\n");
		await until(() => screen.includes("10 50\r\n"));
		await type("\x03");
		await until(() => screen.includes("^C"));
		await type("exit $?\n");
		await rejects(again.wait(), { exitCode: 130 });
		const other = await pty.create({ cols: 80, rows: 24, onData });
		deepEqual([await pty.kill(other.pid), await pty.kill(other.pid)], [true, false]);
	},

	async files({ home }) {
		const sandbox = await Sandbox.create();
		const { files } = sandbox;
		deepEqual(await files.write("a/b c+é.txt", "text"), { name: "b c+é.txt", path: `${home}/a/b c+é.txt`, type: "file", metadata: undefined });
		equal(await output(sandbox, "cat a/b*"), "text");
		const bytes = Buffer.concat([randomBytes(3 << 20), Buffer.from("\r\n--\r\n"), Buffer.alloc(9 << 20)]);
		for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
			await files.write("/tmp/big", new Blob([bytes]), options);
			ok(bytes.equals(await files.read("/tmp/big", { format: "bytes" })));
			await files.remove("/tmp/big");
		}
		const several = [{ path: "a/empty", data: "" }, { path: 'a/d/"q"', data: "1" }, { path: "a/last", data: "" }];
		deepEqual((await files.write(several)).map(({ name }) => name), ["empty", '"q"', "last"]);
		deepEqual(await Promise.all(several.map(({ path }) => files.read(path))), ["", "1", ""]);

		await sandbox.commands.run("chmod 640 a/b*; touch -d @1000000000 a/b*; ln -s d a/link; touch a/$'\\xff'");
		const info = await files.getInfo("~/a/b c+é.txt");
		deepEqual([info.type, info.size, info.mode, info.permissions, +info.modifiedTime], ["file", 4, 0o640, "-rw-r-----", 1e12]);
		const listing = await files.list("a", { depth: 2 });
		deepEqual(listing.map(({ name, type }) => `${type} ${name}`),
			["file b c+é.txt", "dir d", 'file "q"', "file empty", "file last", "symlink link", "file \ufffd"]);
		equal(listing[5].symlinkTarget, "d");
		equal((await files.list("a")).length, 6);

		deepEqual([await files.makeDir("x/y"), await files.makeDir("x/y")], [true, false]);
		await rejects(files.makeDir("a/empty"), /Not a directory/);
		equal((await files.rename("a", "x/z/a")).type, "dir");
		deepEqual([await files.exists("a"), await files.exists("x/z/a/last")], [false, true]);
		await files.remove("x");
		await rejects(files.read("x/z/a/last"), { name: "FileNotFoundError" });
		await rejects(files.read("/tmp"), /Is a directory/);
		await rejects(files.write("/tmp/full", new Blob([Buffer.alloc(40 << 20, 1)])), { name: "NotEnoughSpaceError" });
		await files.remove("/tmp/full");

		const form = new FormData();
		form.append("file", new Blob(["signed"]), "ignored");
		equal((await fetch(await sandbox.uploadUrl("signed"), { method: "POST", body: form })).status, 200);
		const url = await sandbox.downloadUrl("signed", { useSignatureExpiration: 60 });
		const download = await fetch(url);
		deepEqual([await download.text(), download.headers.get("content-disposition")], ["signed", "attachment"]);
		for (const wrong of [url.replace("path=signed", "path=other"), `${url}&username=root`, await sandbox.uploadUrl("signed"),
			await sandbox.downloadUrl("signed", { useSignatureExpiration: -5 })])
			equal((await fetch(wrong)).status, 401);
	},

	async watching() {
		const sandbox = await Sandbox.create();
		await sandbox.files.makeDir("w/sub");
		const near = [], all = [];
		const watch = await sandbox.files.watchDir("w", ({ type, name }) => near.push(`${type} ${name}`));
		await sandbox.files.watchDir("w", (event) => all.push(event), { recursive: true, includeEntry: true });
		await sandbox.commands.run("cd w; echo deep >sub/f; echo 1 >a; chmod 600 a; mv a b; rm b");
		await until(() => near.includes("remove b") && all.some(({ type }) => type === "remove"));
		deepEqual(near, ["create a", "write a", "chmod a", "rename a", "create b", "remove b"]);
		equal(all.find(({ type, name }) => type === "write" && name === "sub/f").entry.size, 5);
		await watch.stop();
		await rejects(sandbox.files.watchDir("missing", () => {}), { name: "FileNotFoundError" });
	},

	async ports() {
		const sandbox = await Sandbox.create({ network: { allowPublicTraffic: false } });
		const host = sandbox.getHost(8000);
		const headers = { "e2b-traffic-access-token": sandbox.trafficAccessToken };
		equal((await fetchFrom(host, "/")).status, 403);
		equal((await fetchFrom(host, "/", { headers })).status, 502);
		await sandbox.files.write("web.py", WEB_SERVER);
		await sandbox.commands.run("python3 web.py", { background: true });
		await until(async () => (await fetchFrom(host, "/", { headers })).status === 200);

		const body = randomBytes(2 << 20);
		ok(body.equals((await fetchFrom(host, "/", { method: "POST", headers, body })).body));
		const [, socket] = await once(visit(host, "/", { headers: { ...headers, connection: "upgrade", upgrade: "shout" } }).end(), "upgrade");
		socket.write("both ways\n");
		equal(String((await once(socket, "data"))[0]), "BOTH WAYS\n");

		// What looks like a call of the API goes to the guest, without the key, on a connection that is not used again.
		const key = process.env.E2B_API_KEY;
		const page = await fetchFrom(host, "/sandboxes", { headers: { ...headers, "x-api-key": key, authorization: `Bearer ${key}`, "x-own": "1" } });
		match(String(page.body), /x-own: 1/);
		ok(!page.body.includes(key) && !page.body.includes(sandbox.trafficAccessToken));
		equal(page.headers.connection, "close");
		const api = `${host.split(":")[0]}:${new URL(process.env.E2B_API_URL).port}`;
		equal((await fetchFrom(api, "/sandboxes", { headers: { "x-api-key": key } })).status, 403);

		const [copy] = await sandbox.fork();
		equal((await fetchFrom(copy.getHost(8000), "/", { headers })).status, 403);
		const named = { "e2b-traffic-access-token": copy.trafficAccessToken, "e2b-sandbox-id": copy.sandboxId, "e2b-sandbox-port": 8000 };
		equal((await fetchFrom(`localhost:${host.split(":")[1]}`, "/", { headers: named })).status, 200);
		const open = await Sandbox.create((await sandbox.createSnapshot()).snapshotId);
		equal((await fetchFrom(open.getHost(8000), "/")).status, 200);
	},

	// The server allows *.svc.test and 127.0.0.1 at `port`, and denies admin.svc.test. All lead to the test's own listeners.
	async network({ port, otherPort }) {
		const reached = (sandbox) => Promise.all(["a", "b", "admin"].map((name) => reaches(sandbox, `${name}.svc.test`, port)));
		const sandbox = await Sandbox.create();
		deepEqual(await reached(sandbox), [true, true, false]);
		deepEqual(await reached(await Sandbox.create({ allowInternetAccess: false })), [false, false, false]);
		await sandbox.updateNetwork({ allowOut: ["a.svc.test", "admin.svc.test"], denyOut: [ALL_TRAFFIC] });
		deepEqual(await reached(sandbox), [true, false, false]);
		deepEqual([await reaches(sandbox, "a.svc.test", otherPort), await reaches(sandbox, "127.0.0.1", port)], [false, false]);
		deepEqual(await reached((await sandbox.fork())[0]), [true, false, false]);
		await sandbox.updateNetwork({ allowOut: ["127.0.0.1"], denyOut: [ALL_TRAFFIC] });
		deepEqual([await reaches(sandbox, "127.0.0.1", port), await reaches(sandbox, "127.0.0.1", otherPort)], [true, false]);
		await sandbox.updateNetwork({ denyOut: ["a.svc.test"] });
		deepEqual([await reached(sandbox), (await sandbox.getInfo()).network.denyOut], [[false, true, false], ["a.svc.test"]]);

		const { snapshotId } = await sandbox.createSnapshot();
		deepEqual(await reached(await Sandbox.create(snapshotId)), [true, true, false]);
		deepEqual(await reached(await Sandbox.create(snapshotId, { allowInternetAccess: false })), [false, false, false]);
		for (const rule of ["svc.test", "*.test", "*", ALL_TRAFFIC, "localhost", "127.0.0.0/8", `a.svc.test:${otherPort}`, "@npm"]) {
			const network = { allowOut: [rule], denyOut: [ALL_TRAFFIC] };
			for (const attempt of [() => sandbox.updateNetwork(network), () => Sandbox.create({ network }), () => Sandbox.create(snapshotId, { network })])
				await rejects(attempt, /403: the server's policy does not allow/);
		}
		await rejects(sandbox.updateNetwork({ denyOut: ["http://a.svc.test"] }), /400: .*that is a URL/);
		deepEqual(await reached(sandbox), [false, true, false]);
	},

	async ceiling() {
		const sandbox = await Sandbox.create({ timeoutMs: 3_600_000, envs: { HOSTS_OWN: "" } });
		await sandbox.setTimeout(3_600_000);
		await sandbox.pause();
		await sandbox.connect({ timeoutMs: 3_600_000 });
		const [copy] = await sandbox.fork({ timeoutMs: 3_600_000 });
		ok((await secondsLeft(sandbox)) <= 600 && (await secondsLeft(copy)) <= 600);
		await rejects(Sandbox.create(), /--max-sandboxes/);
		await sandbox.createSnapshot();
		await rejects(sandbox.createSnapshot(), /--max-snapshots/);
		equal(await output(sandbox, 'echo "$(id -u) [$HOSTS_OWN] [$E2B_API_KEY]"'), "12345 [] []\n");
		await rejects(sandbox.commands.run("true", { envs: { "HOSTS_OWN=": "" } }), /holds '='/);
		await rejects(sandbox.commands.run("true", { user: "root" }), /lets only the user/);
		await rejects(sandbox.files.read("/etc/passwd", { user: "root" }), /lets only the user/);
		await rejects(sandbox.commands.run("yes"), (error) => error.stdout.length === 1024 && /--max-output/.test(error.error));
		return sandbox.sandboxId;
	},

	async unsupported({ port }) {
		const sandbox = await Sandbox.create();
		for (const attempt of [
			() => Sandbox.create({ volumeMounts: { "/data": "name" } }),
			() => Sandbox.create("base", { mcp: { fetch: {} } }),
			() => Sandbox.create({ network: { egressProxy: { address: `127.0.0.1:${port}` } } }),
			() => sandbox.updateNetwork({ rules: { "a.test": [{ transform: { headers: { a: "b" } } }] } }),
			() => sandbox.files.write("f", "", { metadata: { a: "b" } }),
			() => Volume.create("name"),
		])
			await rejects(attempt, /501: .*not supported by Kordon/);
		await rejects(sandbox.pause({ keepMemory: false }), /501: .*always keeps its memory/);
		await rejects(Sandbox.create({ apiKey: "e2b_00000000000000000000" }), { name: "AuthenticationError" });
		deepEqual([await ids({ query: { state: ["running"] } }), await sandbox.files.exists("f")], [[sandbox.sandboxId], false]);
	},

	async beforeRestart() {
		const sandbox = await Sandbox.create({ metadata: { kept: "yes" }, envs: { A: "kept" } });
		const { snapshotId } = await sandbox.createSnapshot();
		const { pid } = await sandbox.commands.run("until test -e /tmp/go; do sleep 0.02; done; echo unheard; touch /tmp/said; cat", { background: true, stdin: true });
		const paused = await Sandbox.create();
		await paused.pause();
		return { id: sandbox.sandboxId, pausedId: paused.sandboxId, snapshotId, pid };
	},

	async afterRestart({ id, pausedId, snapshotId, pid }) {
		deepEqual([await ids({ query: { metadata: { kept: "yes" } } }), await ids({ query: { state: ["paused"] } })], [[id], [pausedId]]);
		const sandbox = await Sandbox.connect(id);
		const command = await sandbox.commands.connect(pid);
		await command.sendStdin("heard");
		await command.closeStdin();
		equal((await command.wait()).stdout, "heard");
		for (const one of [sandbox, await Sandbox.create(snapshotId)])
			equal(await output(one, "echo $A"), "kept\n");
		equal(await output(await Sandbox.connect(pausedId), "echo resumed"), "resumed\n");
	},
};

equal(new URL(process.env.E2B_API_URL).hostname, "127.0.0.1");
equal(new URL(process.env.E2B_SANDBOX_URL).hostname, "127.0.0.1");
const result = await scenarios[process.argv[2]](JSON.parse(process.argv[3]));
// Background commands still hold connections open.
process.stdout.write(JSON.stringify(result ?? null), () => process.exit(0));
