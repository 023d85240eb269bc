/* The warden's rules and parsers, and the sentry's DNS. */
#include <stdio.h>
#include <stdlib.h>

#include "cli/warden/inspect.h"
#include "cli/warden/proxy.h"
#include "net/egress/dns.h"
#include "net/egress/names.h"
#include "tests/unit/unit.h"

#define WORDS(...) ((const char *[]){ __VA_ARGS__, NULL })
#define NONE WORDS(NULL)

static struct rules rules;

static struct strings list_of(const char **words)
{
	struct strings list = { words, 0 };
	while (words[list.count])
		list.count++;
	return list;
}

static void use(const char **allow, const char **deny)
{
	rules_free(&rules);
	ck_assert_ptr_null(rules_parse(list_of(allow), list_of(deny), &rules));
}

static struct destination place(const char *name, const char *address, uint16_t port)
{
	struct destination to = { .port = port };
	ck_assert(!name || name_parse(cursor_of_text(name), to.name));
	ck_assert_msg(address_parse(cursor_of_text(address), &to.address), "%s", address);
	return to;
}

static bool reaches(const char *name, const char *address, uint16_t port)
{
	struct destination to = place(name, address, port);
	return !rules_refuse(&rules, &to);
}

UNIT_TEST(rules_that_make_no_sense_are_refused)
{
	for (const char **text =
		     WORDS("", ".", "a..b", "*a.b", "a.*", "*.", "a b", "a/b", "a:", "a:0", "a:65536", "a:2-1", "a:+1",
			   "127.1", "0x7f000001", "2130706433", "010.0.0.1", "1.2.3.4/33", "::/129", "1.2.3.4/",
			   "fe80::1%eth0", "[::1", "é.test", "http://a", "::ffff:0:0/95");
	     *text; text++) {
		struct rule rule;
		ck_assert_msg(rule_parse(cursor_of_text(*text), &rule), "%s", *text);
	}
}

UNIT_TEST(every_preset_parses)
{
	char *names = preset_names();
	for (char *rest = names, *name; (name = strsep(&rest, ", "));)
		if (*name)
			use(WORDS(name), NONE);
	use(WORDS("@pypi"), NONE);
	ck_assert(reaches("files.pythonhosted.org", "203.0.113.1", 443));
	ck_assert(!reaches("files.pythonhosted.org", "203.0.113.1", 22));
	free(names);
}

UNIT_TEST(blocks_and_ports_match_in_each_spelling)
{
	use(WORDS("203.0.113.0/25:80-81", "[2001:db8::/48]:443", "[2001:db8:1::]/48:22", "::ffff:198.51.100.0/120",
		  "2001:db8:2::1"),
	    NONE);
	ck_assert(reaches(NULL, "203.0.113.127", 81) && reaches(NULL, "::ffff:203.0.113.1", 80));
	ck_assert(!reaches(NULL, "203.0.113.128", 80) && !reaches(NULL, "203.0.113.1", 82));
	ck_assert(reaches(NULL, "2001:db8::5", 443) && !reaches(NULL, "2001:db8::5", 22));
	ck_assert(reaches(NULL, "2001:db8:1::5", 22) && reaches(NULL, "2001:db8:2::1", 1));
	ck_assert(reaches(NULL, "198.51.100.9", 9) && !reaches(NULL, "198.51.100.9", 0));
	ck_assert_msg(!reaches("a.test", "198.51.100.9", 9), "an address does not allow the names that lead to it");
}

UNIT_TEST(no_wide_rule_opens_a_private_address)
{
	use(WORDS("*", "0.0.0.0/0", "::/0", "64:ff9b::/96", "a.test"), NONE);
	for (const char **address =
		     WORDS("0.0.0.0", "10.1.2.3", "100.100.100.200", "127.9.9.9", "169.254.169.254", "172.31.0.1",
			   "192.168.0.1", "224.0.0.1", "255.255.255.255", "::", "::1", "::ffff:10.0.0.1", "::10.0.0.1",
			   "::ffff:0:10.0.0.1", "64:ff9b::a9fe:a9fe", "64:ff9b:1::1", "2002:7f00:1::", "2001::1",
			   "fe80::1", "fd00:ec2::254", "ff02::1");
	     *address; address++)
		ck_assert_msg(!reaches(NULL, *address, 80) && !reaches("a.test", *address, 80), "%s", *address);
	for (const char **address = WORDS("172.32.0.1", "203.0.113.1", "2001:db8::1", "64:ff9b::cb00:7101"); *address;
	     address++)
		ck_assert_msg(reaches(NULL, *address, 80) && reaches("a.test", *address, 80), "%s", *address);
}

UNIT_TEST(a_private_address_opens_where_it_is_listed_or_given)
{
	use(WORDS("a.test", "10.0.0.0/8:80"), NONE);
	ck_assert(reaches("a.test", "10.0.0.1", 80) && !reaches("a.test", "10.0.0.1", 81));
	struct destination given = place("a.test", "192.168.0.1", 81);
	given.address_is_given = true;
	ck_assert_ptr_null(rules_refuse(&rules, &given));
}

UNIT_TEST(deny_wins_in_each_spelling)
{
	use(WORDS("*"), WORDS("203.0.113.0/24", "*.Bad.Test.", "a.test:22"));
	for (const char **address =
		     WORDS("203.0.113.1", "::ffff:203.0.113.1", "64:ff9b::cb00:7101", "2002:cb00:7101::1");
	     *address; address++)
		ck_assert_msg(!reaches(NULL, *address, 80) && !reaches("a.test", *address, 80), "%s", *address);
	ck_assert(!reaches("X.bad.test.", "192.0.2.1", 80) && reaches("bad.test", "192.0.2.1", 80));
	ck_assert(!reaches("a.test", "192.0.2.1", 22) && reaches("a.test", "192.0.2.1", 23));
	struct destination to = place(NULL, "192.0.2.1", 443);
	ck_assert(rules_refuse_claim(&rules, &to, cursor_of_text("x.BAD.test.")));
	ck_assert(!rules_refuse_claim(&rules, &to, cursor_of_text("")));
}

UNIT_TEST(a_name_is_looked_up_only_if_some_port_is_left)
{
	use(WORDS("a.test:80-82", "b.test:80-82", "c.test"), WORDS("*.test:81-82", "a.test:80", "c.test:1-65535"));
	ck_assert(rules_refuse_lookup(&rules, "a.test") && rules_refuse_lookup(&rules, "c.test"));
	ck_assert(!rules_refuse_lookup(&rules, "b.test"));
}

static bool only_good(UNUSED struct inspector *inspector, struct cursor host)
{
	return host.left == strlen("good") && memcmp(host.pos, "good", host.left) == 0;
}

/* The verdict must be the same however the bytes are cut. */
static void expect(enum verdict expected, const char *text)
{
	size_t length = strlen(text), steps[] = { 1, length };
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		struct inspector inspector = { .judge = only_good };
		struct cursor rest = { (const uint8_t *)text, 0 };
		enum verdict verdict = VERDICT_PASS;
		for (size_t shown = 0; shown < length && verdict <= VERDICT_PASS; shown += steps[i]) {
			rest.left += steps[i];
			verdict = inspect(&inspector, &rest);
		}
		ck_assert_msg(verdict == expected, "%d in steps of %zu for %s", verdict, steps[i], text);
	}
}

#define GOOD "GET / HTTP/1.1\r\nHost: good\r\n"
#define BAD "GET / HTTP/1.1\r\nHost: evil\r\n\r\n"

UNIT_TEST(a_body_is_not_taken_for_a_request_nor_a_request_for_a_body)
{
	expect(VERDICT_PASS, GOOD "Content-Length: 30\r\n\r\n" BAD GOOD "\r\n");
	expect(VERDICT_PASS, GOOD "Transfer-Encoding: chunked\r\n\r\n1E;x\r\n" BAD "\r\n0\r\nA: b\r\n\r\n" GOOD "\r\n");
	expect(VERDICT_REFUSED, GOOD "Content-Length: 1\r\n\r\nx" BAD);
	expect(VERDICT_REFUSED, GOOD "Transfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n" BAD);
	expect(VERDICT_HOLD, GOOD);
}

UNIT_TEST(a_host_is_found_wherever_a_request_names_it)
{
	for (const char **text =
		     WORDS(BAD, "\r\n" BAD, "get / HTTP/1.0\nhOsT:evil\n\n", "CONNECT evil:443 HTTP/1.1\r\n\r\n",
			   "GET http://evil/ HTTP/1.1\r\nHost: good\r\n\r\n", "GET http://good@evil HTTP/1.1\r\n\r\n",
			   GOOD "Upgrade: x\r\n\r\n" BAD);
	     *text; text++)
		expect(VERDICT_REFUSED, *text);
}

UNIT_TEST(what_servers_read_in_different_ways_is_malformed)
{
	for (const char **text =
		     WORDS(GOOD "Host: good\r\n", GOOD "Host : evil\r\n", GOOD " evil\r\n", GOOD "A: b\rHost: evil\r\n",
			   GOOD "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n", GOOD "Content-Length: +1\r\n",
			   GOOD "Transfer-Encoding: chunked, x\r\n", GOOD "Transfer-Encoding: chunked\r\n\r\n1\nx",
			   GOOD "\r\nother protocol\r\n", "GET  / HTTP/1.1\r\n", "GET\t/\tHTTP/1.1\r\n",
			   "GET http://evil/\r\n", "GET / HTTP/1.1\r\nHost: good:1@evil\r\n");
	     *text; text++)
		expect(VERDICT_MALFORMED, *text);
}

UNIT_TEST(other_protocols_are_never_held)
{
	for (const char **text = WORDS("SSH-2.0-x\r\n" BAD, "PING", "GET key\r\n", "EHLO me\r\n", "*1\r\n", "\x16 text",
				       "PRI * HTTP/2.0\r\n\r\nSM", GOOD "Upgrade: websocket\r\n\r\n\x81\x01x");
	     *text; text++)
		expect(VERDICT_PASS, *text);
}

UNIT_TEST(a_head_that_never_ends_is_not_held_for_ever)
{
	static uint8_t bytes[INSPECTION_WINDOW];
	memset(bytes, 'a', sizeof(bytes));
	memcpy(bytes, GOOD, sizeof(GOOD) - 1);
	struct cursor all = { bytes, sizeof(bytes) };
	ck_assert_int_eq(inspect(&(struct inspector){ .judge = only_good }, &all), VERDICT_MALFORMED);
}

UNIT_TEST(a_first_line_of_any_length_is_followed_to_its_end)
{
	static const char end[] = " / HTTP/1.1\n";
	static uint8_t bytes[2 * INSPECTION_WINDOW];
	struct inspector inspector = { .judge = only_good };
	memset(bytes, 'A', sizeof(bytes));
	memcpy(bytes + INSPECTION_WINDOW, end, sizeof(end));
	struct cursor rest = { bytes, INSPECTION_WINDOW };
	ck_assert_int_eq(inspect(&inspector, &rest), VERDICT_PASS);
	ck_assert_uint_lt(rest.left, INSPECTION_WINDOW / 2);
	rest.left += sizeof(end);
	ck_assert_int_eq(inspect(&inspector, &rest), VERDICT_MALFORMED);
	expect(VERDICT_MALFORMED, "G{T / HTTP/1.1\r\n\r\n" BAD);
}

UNIT_TEST(a_hello_with_two_server_names_is_malformed)
{
	static const uint8_t name[] = { 0, 0, 0, 9, 0, 7, 0, 0, 4, 'g', 'o', 'o', 'd' };
	for (uint8_t count = 1; count <= 2; count++) {
		uint8_t size = count * sizeof(name);
		uint8_t hello[128] = { 22, 3, 1, 0, 44 + size, 1, 0, 0, 40 + size, [48] = size };
		for (size_t i = 0; i < count; i++)
			memcpy(hello + 49 + i * sizeof(name), name, sizeof(name));
		struct cursor all = { hello, 49 + size };
		ck_assert_int_eq(inspect(&(struct inspector){ .judge = only_good }, &all),
				 count == 1 ? VERDICT_PASS : VERDICT_MALFORMED);
	}
}

UNIT_TEST(the_proxy_is_passed_by_as_no_proxy_says)
{
	static struct proxy proxy;
	ck_assert_ptr_null(proxy_parse("proxy.test:3128/", "a.test, 10.0.0.0/8,<local>,b.test:443", &proxy));
	struct destination direct[] = { place("x.a.test", "::", 1), place("a.test", "::", 0),
					place("b.test", "::", 443), place(NULL, "10.0.0.1", 1),
					place(NULL, "127.0.0.1", 1) };
	struct destination proxied[] = { place("xa.test", "::", 1), place("b.test", "::", 0),
					 place(NULL, "11.0.0.1", 1) };
	for (size_t i = 0; i < ARRAY_SIZE(direct); i++)
		ck_assert(!proxy_is_for(&proxy, &direct[i]));
	for (size_t i = 0; i < ARRAY_SIZE(proxied); i++)
		ck_assert(proxy_is_for(&proxy, &proxied[i]));
}

UNIT_TEST(a_dot_or_a_zero_in_a_label_cannot_pass_for_another_name)
{
	static const uint8_t bytes[] = "\0\0\1\0\0\1\0\0\0\0\0\0\3A.b\2c\0\0\0\1\0\1";
	struct dns_query query;
	ck_assert(dns_parse_query((struct cursor){ bytes, sizeof(bytes) - 1 }, &query));
	ck_assert_str_eq(query.name, "a?b.c?");
	for (size_t length = 0; length < sizeof(bytes) - 1; length++)
		ck_assert(!dns_parse_query((struct cursor){ bytes, length }, &query));
}

UNIT_TEST(a_name_in_use_keeps_its_address_when_the_table_overflows)
{
	struct ip_address kept = name_claim("kept.test"), idle = name_claim("idle.test");
	for (int i = 0; i < 5000; i++) {
		char name[sizeof("n2147483647")];
		snprintf(name, sizeof(name), "n%d", i);
		ck_assert(!ip_is_any(name_claim(name)) && name_at(kept));
	}
	ck_assert_str_eq(name_at(kept), "kept.test");
	ck_assert_ptr_null(name_at(idle));
}
