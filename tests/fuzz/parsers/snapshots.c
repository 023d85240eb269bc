/* A target for a snapshot's manifest. The grants are included, to forget what the last input lacked. */
#include "cli/snapshot/grants.c" /* NOLINT(bugprone-suspicious-include) */

#include <unistd.h>

#include "cli/snapshot/ledger.h"
#include "tests/fuzz/parsers/fuzz.h"

/* It lacks its closing brace, for the checksum that is added to each input. */
static void seed_snapshot_manifest(void)
{
	/* clang-format off */
	static const char text[] = JSON({"format":1,"kind":"sandbox","compression":"none",
		"state":{"file":"part","size":0,"storedSize":0,"crc32":0},
		"pages":{"file":"part","size":0,"storedSize":0,"crc32":0},
		"policy":{"version":1,"timeout":"1s"},
		"plan":{"command":["a"],"environment":["A=b"],"workdir":"/work","umask":18,"boundingCaps":1,"groups":[0],
			"hostname":"a","hostNetwork":false,"rules":["-.ssh","+a"],
			"nodes":[{"kind":"cow","path":"/","source":"/"},{"kind":"proc","path":"/proc"},
				 {"kind":"folder","path":"/tmp","mode":1023},{"kind":"file","path":"/a","source":"b"},
				 {"kind":"cow","path":"/project","source":"/project","isProject":true}]}});
	/* clang-format on */
	seed_put(text, strlen(text) - 1);
	seed_end();
}

static struct snapshot opened;

/* One from elsewhere gets nothing of the host that no flag has given. */
static void ask_untrusted(UNUSED struct cursor input)
{
	struct grants grants = grants_for(&opened, &(struct policy){ 0 }, false);
	const struct egress_policy *egress = &grants.policy.egress;
	ASSERT(!boot_shares_a_tree(&grants.message) && !grants.message.settings.host_network);
	ASSERT(!egress->allow.count && !egress->published.count && !egress->secrets.count);
	ASSERT(!grants.policy.report && !grants.policy.audit && !grants.policy.diff);
}

static void fuzz_snapshot_manifest(struct cursor input)
{
	const char *text = text_of(input);
	put_folders((const char *[]){ "/snapshot", "/project", NULL });
	put_file("/snapshot/part", bytes_of(""));
	put_file("/snapshot/" MANIFEST,
		 bytes_of(format_string("%s" MANIFEST_TRAILER, text, digest_of(text, strlen(text)), "")));
	ASSERT(chdir("/project") == 0);
	opened = snapshot_open("/snapshot");
	lacking = "";
	run_until_death(ask_untrusted, input);
	lacking = "";
	grants_for(&opened, &(struct policy){ 0 }, true);
}
FUZZ_TARGET(snapshot_manifest)
