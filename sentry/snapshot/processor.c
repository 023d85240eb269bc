/* The saved form of a task's registers, and the check that a processor can run what another has saved.
 * Extended state is saved by component, since makers differ in where each one lies. */
#include <cpuid.h>
#include <string.h>

#include "platform/base/alloc.h"
#include "sentry/abi/signal.h"
#include "sentry/pseudofs.h"
#include "sentry/saved.h"

#define XSAVE_LEAF 0xd
#define FIRST_EXTENDED_COMPONENT 2
#define COMPONENT_LIMIT 63
#define LEGACY_BYTES offsetof(struct abi_xsave_head, reserved)
#define FLAGS_TEXT_MAX 4096

#define REGISTER(name) SAVED_NUMBER(#name, struct regs, name)

static const struct saved_member registers[] = {
	REGISTER(rax),	   REGISTER(rbx),     REGISTER(rcx), REGISTER(rdx), REGISTER(rsi), REGISTER(rdi),
	REGISTER(rbp),	   REGISTER(rsp),     REGISTER(r8),  REGISTER(r9),  REGISTER(r10), REGISTER(r11),
	REGISTER(r12),	   REGISTER(r13),     REGISTER(r14), REGISTER(r15), REGISTER(rip), REGISTER(rflags),
	REGISTER(fs_base), REGISTER(gs_base), { 0 },
};

struct component {
	uint32_t size, offset;
};

/* Kept, because CPUID is slow in a virtual machine. */
static struct component component_place(unsigned index)
{
	static struct component places[COMPONENT_LIMIT];
	uint32_t ecx, edx;
	if (!places[index].size)
		__cpuid_count(XSAVE_LEAF, index, places[index].size, places[index].offset, ecx, edx);
	return places[index];
}

void save_processor(const struct task *task)
{
	const uint8_t *fpu = task->frozen.fpu;
	uint64_t present = ((const struct abi_xsave_head *)task->frozen.fpu)->present & platform_fpu_features();
	save_begin("processor");
	save_members(registers, &task->regs);
	save_bytes("fxsave", fpu, LEGACY_BYTES);
	save_uint("legacy-components", present % (1 << FIRST_EXTENDED_COMPONENT));
	for (unsigned index = FIRST_EXTENDED_COMPONENT; index < COMPONENT_LIMIT; index++) {
		if (!(present >> index & 1))
			continue;
		save_begin("component");
		save_uint("index", index);
		save_bytes("state", fpu + component_place(index).offset, component_place(index).size);
		save_end();
	}
	save_end();
}

/* Memory keys are the host's own business: no guest can allocate one, so their state means nothing. */
static void load_component(const struct record *group, struct abi_xsave_head *head)
{
	const unsigned keys_component = 9;
	unsigned index = (unsigned)load_int(group, "index", FIRST_EXTENDED_COMPONENT, COMPONENT_LIMIT - 1);
	if (index == keys_component && !(platform_fpu_features() >> index & 1))
		return;
	if (!(platform_fpu_features() >> index & 1))
		load_fail("a thread uses registers that this processor lacks (XSAVE component %u)", index);
	struct component place = component_place(index);
	load_exactly(group, "state", (uint8_t *)head + place.offset, place.size);
	head->present |= (uint64_t)1 << index;
}

void load_processor(const struct record *record, struct task *task)
{
	const struct record *group = load_field(record, "processor");
	load_members(group, registers, &task->regs);
	AUTO_FREE struct abi_xsave_head *head = load_allocated(kalloc(platform_fpu_size()));
	load_exactly(group, "fxsave", head, LEGACY_BYTES);
	head->present = load_uint(group, "legacy-components", (1 << FIRST_EXTENDED_COMPONENT) - 1);
	load_each(group, "component", component)
		load_component(component, head);
	load_must(context_set_fpu(task->context, head));
}

void save_processor_features(void)
{
	AUTO_TEXT flags = { 0 };
	cpu_flags(&flags);
	if (flags.failed)
		save_refuse("the sandbox is out of memory");
	save_string("cpu-flags", flags.bytes);
}

static bool has_word(const char *words, const char *word, size_t length)
{
	for (const char *at = words; (at = memmem(at, strlen(at), word, length)); at += length)
		if (at[-1] == ' ' && (at[length] == ' ' || at[length] == '\0'))
			return true;
	return false;
}

/* A program may have chosen its code by any of them. */
void load_processor_features(const struct record *record)
{
	AUTO_TEXT own = { 0 }, missing = { 0 };
	cpu_flags(&own);
	text_puts(&own, " hypervisor constant_tsc"); /* these two bring no instruction */
	load_must(own.failed ? -ENOMEM : 0);
	const char *word = load_string(record, "cpu-flags", FLAGS_TEXT_MAX) ?: "";
	for (size_t length; (word += strspn(word, " "), length = strcspn(word, " ")); word += length)
		if (!has_word(own.bytes, word, length))
			text_printf(&missing, " %.*s", (int)length, word);
	if (missing.length)
		load_fail("this processor lacks features that the image's had:%s", missing.bytes);
}
