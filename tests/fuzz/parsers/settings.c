/* Targets for what users and engines write: policies, environment files, annotations and OCI bundles. */
#include <stdlib.h>

#include "cli/environment.h"
#include "cli/globals.h"
#include "cli/oci/bundle.h"
#include "cli/policy/document.h"
#include "tests/fuzz/parsers/fuzz.h"

/* clang-format off */
static const char *const policies[] = {
	JSON({"version":1,"env":{"A":"b"},"hide":["*.db",{"show":"a.db"}],"workdir":"/tmp","user":"1:2",
	      "timeout":"10m","cpu-time":1.5,"cpus":1,"memory":"128m","disk":33554432,"pids":50,"max-output":"1k"}),
	JSON({"allow":["*.a.test:80-90","[2001:db8::]/32"],"deny":["192.0.2.0/24"],"add-host":["a.test:192.0.2.1"],
	      "dns":["192.0.2.2:53"],"publish":["127.0.0.1:8000:80/udp"],"bandwidth":"1m","secret":["K@a.test"],
	      "on-violation":"kill","report":"r.json","audit":"/a"}),
	JSON({"rootfs":"/","volume":["/:/mnt:ro"]}),
	"// a comment\n{ /* another */ \"image\": \"a.test/b:c\", \"allow\": [\"a\\u002etest\",], }",
	NULL,
};

static const char *const annotations[] = {
	JSON({"dev.kordon.allow":"a.test, b.test:80","dev.kordon.timeout":"1s","dev.kordon.publish":"80","a":"b"}),
	JSON({"dev.kordon.policy":"{\"memory\":\"1g\",\"deny\":[\"*\"]}","dev.kordon.on-violation":"kill"}),
	NULL,
};

static const char *const bundles[] = {
	JSON({"ociVersion":"1.0.2","root":{"path":"rootfs","readonly":true},"hostname":"a","domainname":"b",
	      "process":{"args":["sh"],"cwd":"/","env":["A=b"],"user":{"uid":0,"gid":0,"umask":18,"additionalGids":[1]},
			 "rlimits":[{"type":"RLIMIT_NOFILE","soft":1,"hard":2}],"oomScoreAdj":-1,"noNewPrivileges":true,
			 "capabilities":{"bounding":["CAP_KILL"],"effective":["CAP_KILL"],"permitted":["CAP_KILL"]}},
	      "mounts":[{"destination":"/proc","type":"proc"},
			{"destination":"/dev","type":"tmpfs","options":["nosuid","mode=755","size=64k","uid=1"]},
			{"destination":"/mnt","type":"bind","source":"rootfs","options":["rbind","ro"]}],
	      "annotations":{"dev.kordon.pids":"9"},"hooks":{"poststop":[{"path":"/a","args":["a"],"timeout":1}]},
	      "linux":{"namespaces":[{"type":"pid"},{"type":"mount"},{"type":"network"},{"type":"uts"}],
		       "sysctl":{"kernel.shmmax":"1"},"maskedPaths":["/proc/a"],"readonlyPaths":["/proc/sys"],
		       "devices":[{"path":"/dev/null","type":"c","major":1,"minor":3,"fileMode":438}],
		       "resources":{"memory":{"limit":99999999},"pids":{"limit":9},
				    "cpu":{"quota":100000,"period":100000,"cpus":"0-1"}}}}),
	JSON({"root":{"path":"rootfs"},"process":{"args":["sh"],"cwd":"/"},
	      "linux":{"namespaces":[{"type":"mount"}],
		       "seccomp":{"defaultAction":"SCMP_ACT_ERRNO","defaultErrnoRet":1,"architectures":["SCMP_ARCH_X86_64"],
				  "syscalls":[{"names":["read","kill"],"action":"SCMP_ACT_ALLOW",
					       "args":[{"index":1,"value":2,"valueTwo":2,"op":"SCMP_CMP_MASKED_EQ"}]}]}}}),
	NULL,
};
/* clang-format on */

static void seed_policy(void)
{
	seed_texts(policies);
}

/* A policy is stored in this form, and has to come back the same. */
static void fuzz_policy(struct cursor input)
{
	struct policy policy = policy_from_json(document_parse(text_of(input), "the policy"), "/");
	struct field stored = { policy_to_json(&policy), "the stored policy", "" };
	struct policy again = policy_from_json(stored, "/");
	ASSERT(json_object_equal(stored.value, policy_to_json(&again)));
}
FUZZ_TARGET(policy)

static void seed_env_file(void)
{
	seed_texts((const char *[]){ "\xef\xbb\xbf# a comment\nA=b\r\n\n  B=\"c d\"\nPATH\nA=", NULL });
}

static void fuzz_env_file(struct cursor input)
{
	struct strings environment = { 0 };
	put_file("/env", input);
	environment_read(&environment, "/env");
	for (uint32_t i = 0; i < environment.count; i++)
		ASSERT(environment.items[i][0] != '=' && strchr(environment.items[i], '='));
}
FUZZ_TARGET(env_file)

static void seed_annotations(void)
{
	seed_texts(annotations);
}

/* Only what the operator has trusted may reach the host. */
static void fuzz_annotations(struct cursor input)
{
	globals.trusted_annotations = "publish";
	struct policy policy = policy_from_annotations(field_parse(text_of(input), input.left, "config.json"));
	ASSERT(!policy.rootfs && !policy.image && !policy.volumes.count && !policy.environment.count);
	ASSERT(!policy.report && !policy.audit && !policy.audit_key && !policy.diff);
	ASSERT(!policy.egress.secrets.count && !policy.egress.ca_files.count);
	ASSERT(policy.on_violation != VIOLATION_SNAPSHOT);
}
FUZZ_TARGET(annotations)

static void seed_bundle(void)
{
	seed_texts(bundles);
}

static void fuzz_bundle(struct cursor input)
{
	struct bundle bundle;
	put_folders((const char *[]){ "/bundle", "/bundle/rootfs", NULL });
	put_file("/bundle/config.json", input);
	bundle_load("/bundle", NULL, &bundle);
	for (uint32_t i = 0; i < bundle.message.node_count; i++)
		ASSERT(bundle.message.nodes[i].path[0] == '/');
}
FUZZ_TARGET(bundle)
