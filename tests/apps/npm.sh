#!/bin/bash
# npm packs a package, installs it with its install script, and runs tests that use it.
. ./common.sh

export npm_config_offline=true npm_config_audit=false npm_config_update_notifier=false
mkdir doubler app
cat >doubler/package.json <<'END'
{ "name": "doubler", "version": "1.0.0", "bin": "cli.js", "scripts": { "postinstall": "echo 2 >factor.json" } }
END
echo 'module.exports = n => n * require("./factor.json");' >doubler/index.js
printf '%s\n' '#!/usr/bin/env node' 'console.log(String(require(".")(process.argv[2])));' >doubler/cli.js
npm pack ./doubler

cd app
echo '{ "name": "app", "scripts": { "test": "node --test" } }' >package.json
cat >app.test.js <<'END'
const assert = require("assert"), fs = require("fs"), test = require("node:test");
const { once } = require("events"), { Worker } = require("worker_threads");
test("a worker thread uses the package", async () => {
	const code = `require("worker_threads").parentPort.postMessage(require("doubler")(4))`;
	assert.deepEqual(await once(new Worker(code, { eval: true }), "message"), [8]);
});
test("a watcher sees a new file", async () => {
	const watcher = fs.watch(".");
	fs.writeFileSync("new", "");
	assert.deepEqual(await once(watcher, "change"), ["rename", "new"]);
	watcher.close();
});
END
npm install ../doubler-1.0.0.tgz
npm ci
expect 42 npx doubler 21
npm test >log
holds log 'pass [12]$' 'fail 0$'
