/* A libFuzzer target for all that parses a guest's bytes on their way out. The first byte picks the parser.
 * Beyond the sanitizers, it checks that an inspection lets no more pass when the bytes come in pieces. */
#include "cli/warden/gate_filter.h"
#include "cli/warden/inspect.h"
#include "cli/warden/proxy.h"
#include "net/egress/dns.h"

static bool judge(UNUSED struct inspector *inspector, struct cursor host)
{
	char name[HOST_SIZE];
	return name_parse(host, name);
}

static bool is_refused(struct cursor bytes, size_t step)
{
	struct inspector inspector = { .judge = judge };
	struct cursor rest = { bytes.pos, 0 };
	for (size_t shown = 0; shown < bytes.left; shown += step) {
		rest.left += min(step, bytes.left - shown);
		if (inspect(&inspector, &rest) > VERDICT_PASS)
			return true;
	}
	return false;
}

static void fuzz_inspection(struct cursor bytes)
{
	ASSERT(is_refused(bytes, bytes.left) == is_refused(bytes, 3));
}

static void fuzz_dns(struct cursor bytes)
{
	struct dns_query query;
	uint8_t answer[DNS_ANSWER_MAX];
	if (dns_parse_query(bytes, &query))
		ASSERT(dns_format_answer(&query, DNS_NO_ERROR, ip_loopback(AF_INET), answer) <= sizeof(answer));
}

static void fuzz_rule(struct cursor bytes)
{
	struct rule rule;
	if (!rule_parse(bytes, &rule) && rule.kind == RULE_BLOCK)
		block_is_private(rule.first, rule.prefix_length);
	proxy_status(bytes);
}

static void fuzz_gate(struct cursor bytes)
{
	static struct gate_filter filter;
	gate_filter_note(&filter, bytes);
	gate_filter_passes(&filter, bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const parsers[])(struct cursor) = { fuzz_inspection, fuzz_dns, fuzz_rule, fuzz_gate };
	if (size > 0)
		parsers[data[0] % ARRAY_SIZE(parsers)]((struct cursor){ data + 1, size - 1 });
	return 0;
}
