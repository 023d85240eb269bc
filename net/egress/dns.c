/* Parses DNS queries and writes their answers. */
#include "net/egress/dns.h"

#define LONGEST_LABEL 63
#define CLASS_INTERNET 1
#define POINTER_TO_QUESTION (0xc000 | DNS_HEADER_BYTES)
#define TIME_TO_LIVE 60

enum {
	FLAG_ANSWER = 0x8000,
	FLAGS_OPCODE = 0x7800,
	FLAG_RECURSION_DESIRED = 0x0100,
	FLAG_RECURSION_AVAILABLE = 0x0080,
};

struct dns_header {
	uint16_t id, flags, questions, answers, authorities, additions;
};
_Static_assert(sizeof(struct dns_header) == DNS_HEADER_BYTES, "header");

struct __attribute__((packed)) address_record {
	uint16_t name, type, class;
	uint32_t time_to_live;
	uint16_t length;
	uint32_t address;
};
_Static_assert(sizeof(struct address_record) == DNS_ADDRESS_RECORD_BYTES, "record");

static char shown_as(uint8_t byte)
{
	if (byte >= 'A' && byte <= 'Z')
		return (char)(byte - 'A' + 'a');
	return (char)(byte <= ' ' || byte > '~' || byte == '.' ? '?' : byte);
}

/* The first name of a message has nothing to point back to, so it is never compressed. */
static bool parse_name(struct cursor *bytes, char name[EGRESS_NAME_SIZE])
{
	size_t used = 0;
	for (uint8_t length; cursor_read(bytes, &length, sizeof(length));) {
		struct cursor label;
		if (length == 0) {
			name[used ? used - 1 : 0] = '\0';
			return true;
		}
		if (length > LONGEST_LABEL || used + length + 1 >= DNS_NAME_BYTES_MAX ||
		    !cursor_take(bytes, length, &label))
			return false;
		for (size_t i = 0; i < label.left; i++)
			name[used++] = shown_as(label.pos[i]);
		name[used++] = '.';
	}
	return false;
}

bool dns_parse_query(struct cursor bytes, struct dns_query *query)
{
	struct dns_header header;
	uint16_t type_and_class[2];
	*query = (struct dns_query){ 0 };
	if (!cursor_read(&bytes, &header, sizeof(header)) || ntohs(header.flags) & (FLAG_ANSWER | FLAGS_OPCODE) ||
	    ntohs(header.questions) != 1)
		return false;
	struct cursor question = bytes;
	if (!parse_name(&bytes, query->name) || !cursor_read(&bytes, type_and_class, sizeof(type_and_class)) ||
	    ntohs(type_and_class[1]) != CLASS_INTERNET)
		return false;
	query->id = ntohs(header.id);
	query->flags = ntohs(header.flags);
	query->type = ntohs(type_and_class[0]);
	query->question_length = (uint16_t)(question.left - bytes.left);
	return cursor_read(&question, query->question, query->question_length);
}

size_t dns_format_answer(const struct dns_query *query, enum dns_code code, struct ip_address address,
			 uint8_t answer[DNS_ANSWER_MAX])
{
	bool has_record = !ip_is_any(address);
	uint16_t flags = FLAG_ANSWER | (query->flags & FLAG_RECURSION_DESIRED) | FLAG_RECURSION_AVAILABLE | code;
	struct dns_header header = { htons(query->id), htons(flags), htons(1), htons(has_record), 0, 0 };
	struct address_record record = { htons(POINTER_TO_QUESTION), htons(DNS_A),
					 htons(CLASS_INTERNET),	     htonl(TIME_TO_LIVE),
					 htons(sizeof(uint32_t)),    ip_to_v4(address) };
	uint8_t *end = mempcpy(answer, &header, sizeof(header));
	end = mempcpy(end, query->question, query->question_length);
	end = mempcpy(end, &record, has_record ? sizeof(record) : 0);
	return (size_t)(end - answer);
}
