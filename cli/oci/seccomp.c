/* Compiles linux.seccomp for the guest. That takes libseccomp far longer than the rest of a start, so
 * programs are cached. An entry holds its profile's whole text, and is used only if that matches. */
#include <linux/filter.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/oci/bundle.h"
#include "cli/oci/files.h"
#include "cli/oci/state.h"
#include "platform/base/host.h"

#define CACHE_SLOTS 251
#define CACHE_FILE_MODE 0600
#define HASH_FACTOR 31
#define CALL_ARGUMENTS 6
#define HIGHEST_ERRNO 4095

static const char *const action_names[] = { "SCMP_ACT_ALLOW",	     "SCMP_ACT_ERRNO",	     "SCMP_ACT_KILL",
					    "SCMP_ACT_KILL_PROCESS", "SCMP_ACT_KILL_THREAD", "SCMP_ACT_LOG",
					    "SCMP_ACT_TRACE",	     "SCMP_ACT_TRAP" };
static const uint32_t actions[] = { SCMP_ACT_ALLOW,	  SCMP_ACT_ERRNO(0), SCMP_ACT_KILL,	SCMP_ACT_KILL_PROCESS,
				    SCMP_ACT_KILL_THREAD, SCMP_ACT_LOG,	     SCMP_ACT_TRACE(0), SCMP_ACT_TRAP };

#define NAMED(constant) [constant] = #constant
static const char *const operators[] = { NAMED(SCMP_CMP_NE),	   NAMED(SCMP_CMP_LT), NAMED(SCMP_CMP_LE),
					 NAMED(SCMP_CMP_EQ),	   NAMED(SCMP_CMP_GE), NAMED(SCMP_CMP_GT),
					 NAMED(SCMP_CMP_MASKED_EQ) };

struct compiler {
	scmp_filter_ctx context;
	uint32_t default_action;
	int highest_call;
};

struct conditions {
	struct scmp_arg_cmp *items;
	unsigned count;
	bool are_alternatives; /* as under runc, when two concern one argument */
};

struct strings known_seccomp_actions(void)
{
	return strings_of(action_names, ARRAY_SIZE(action_names));
}

struct strings known_seccomp_operators(void)
{
	return strings_of(operators + SCMP_CMP_NE, ARRAY_SIZE(operators) - SCMP_CMP_NE);
}

static uint32_t action_of(struct field name, struct field error)
{
	uint32_t action = actions[field_choice(name, action_names, ARRAY_SIZE(action_names))];
	if (action != SCMP_ACT_ERRNO(0) && action != SCMP_ACT_TRACE(0))
		return action;
	return action | (error.value ? (uint32_t)field_unsigned(error, HIGHEST_ERRNO) : EPERM);
}

static struct conditions conditions_of(struct field list)
{
	struct conditions conditions = { 0 };
	unsigned seen = 0;
	for_each_item(item, list) {
		unsigned index = (unsigned)field_unsigned(field_of(item, "index"), CALL_ARGUMENTS - 1);
		APPEND(conditions.items, conditions.count) = (struct scmp_arg_cmp){
			index,
			(enum scmp_compare)field_choice(field_of(item, "op"), operators, ARRAY_SIZE(operators)),
			field_unsigned(field_of(item, "value"), UINT64_MAX),
			field_unsigned(field_of(item, "valueTwo"), UINT64_MAX),
		};
		conditions.are_alternatives |= seen >> index & 1;
		seen |= 1u << index;
	}
	return conditions;
}

static int add_call(const struct compiler *compiler, uint32_t action, int call, const struct conditions *conditions)
{
	if (!conditions->are_alternatives)
		return seccomp_rule_add_array(compiler->context, action, call, conditions->count, conditions->items);
	int err = 0;
	for (unsigned i = 0; i < conditions->count && err == 0; i++)
		err = seccomp_rule_add_array(compiler->context, action, call, 1, &conditions->items[i]);
	return err;
}

/* Profiles name the calls of every architecture, so an unknown name is no fault. */
static void add_rule(struct compiler *compiler, struct field rule)
{
	uint32_t action = action_of(field_of(rule, "action"), field_of(rule, "errnoRet"));
	struct conditions conditions = conditions_of(field_of(rule, "args"));
	for_each_item(name, field_of(rule, "names")) {
		int call = seccomp_syscall_resolve_name(field_string(name, ""));
		compiler->highest_call = max(compiler->highest_call, call);
		int err = call < 0 || action == compiler->default_action
				  ? 0
				  : add_call(compiler, action, call, &conditions);
		if (err < 0)
			field_fault(name, "is refused by libseccomp: %s", strerror(-err));
	}
}

/* A call that is newer than the profile fails with ENOSYS, so that the C library falls back on an older one. */
static bool write_preamble(const struct compiler *compiler, int fd)
{
	const struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, (uint32_t)compiler->highest_call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SCMP_ACT_ERRNO(ENOSYS)),
	};
	bool refuses_by_default = (compiler->default_action & SECCOMP_RET_ACTION_FULL) == SCMP_ACT_ERRNO(0);
	return !refuses_by_default || write_all(fd, code, sizeof(code));
}

/* Returns a cache entry: the key with its zero byte, and the program. A guest has only x86-64's calls. */
static const char *compile(struct field profile, const char *key, size_t *length)
{
	field_refuse(field_of(profile, "listenerPath"));
	struct compiler compiler = { .default_action = action_of(field_of(profile, "defaultAction"),
								 field_of(profile, "defaultErrnoRet")) };
	compiler.context = seccomp_init(compiler.default_action);
	if (!compiler.context)
		field_fault(profile, "has a default action that libseccomp refuses");
	seccomp_attr_set(compiler.context, SCMP_FLTATR_CTL_OPTIMIZE, 2);
	for_each_item(rule, field_of(profile, "syscalls"))
		add_rule(&compiler, rule);

	AUTO_CLOSE int fd = must(memfd_create("kordon-filter", MFD_CLOEXEC), "compile linux.seccomp");
	bool written = write_all(fd, key, strlen(key) + 1) && write_preamble(&compiler, fd) &&
		       seccomp_export_bpf(compiler.context, fd) == 0 && lseek(fd, 0, SEEK_SET) == 0;
	const char *entry = written ? read_to_end(fd, length) : NULL;
	if (!entry || *length - strlen(key) - 1 > BPF_MAXINSNS * sizeof(struct sock_filter))
		field_fault(profile, "cannot be compiled, or has too many rules");
	seccomp_release(compiler.context);
	return entry;
}

static const char *slot_of(const char *key)
{
	uint32_t hash = 0;
	for (; *key; key++)
		hash = hash * HASH_FACTOR + (uint8_t)*key;
	return format_string("seccomp-%u", hash % CACHE_SLOTS);
}

void plan_seccomp(struct field profile, struct boot_message *message)
{
	if (field_keys(profile).count == 0)
		return;
	const struct scmp_version *library = seccomp_version();
	const char *key = format_string(PACKAGE_VERSION " %u.%u.%u %s", library->major, library->minor, library->micro,
					json_text(profile.value, false));
	size_t start = strlen(key) + 1, length = 0;
	AUTO_CLOSE int cache = state_open_cache();
	const char *entry = read_file(cache, slot_of(key), &length);
	if (!entry || length <= start || memcmp(entry, key, start) != 0) {
		entry = compile(profile, key, &length);
		replace_file(cache, slot_of(key), entry, length, CACHE_FILE_MODE);
	}
	message->filter_length = (uint32_t)((length - start) / sizeof(*message->filter));
	message->filter = memcpy(resize_array(NULL, length - start, 1), entry + start, length - start);
}
