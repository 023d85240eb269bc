/* libunwind's accessors, and the walk. Where a function has no unwind information, libunwind follows frame pointers.
 * Where it has neither, as in musl, the caller is guessed from what lies on the stack. */
#include "cli/debug/helper/unwind.h"

#include <libunwind.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "cli/debug/helper/module.h"

/* Unwind information is a program, which may loop. Each of its steps is a read. */
#define READS_MAX 2000000
/* Where libunwind sees the table of the module in hand. No guest has anything there. */
#define TABLE_ADDRESS ((uint64_t)1 << 62)

#define SCANNED_WORDS 1024
#define DIRECT_CALL 0xe8
#define DIRECT_CALL_LENGTH 5
#define INDIRECT_CALL 0xff
#define OPERATION_BITS 0x38
#define OPERATION_CALL 0x10
#define LONGEST_CALL 7

/* Exported for remote unwinders, but in no header. */
int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t space, unw_word_t ip, unw_dyn_info_t *table,
				       unw_proc_info_t *info, int needs_unwind_info, void *walk);

struct walk {
	struct regs regs; /* where the cursor started */
	const struct module *module;
	uint32_t reads;
	bool lacks_information; /* about the latest function */
};

static unw_addr_space_t space;

static int find_function(unw_addr_space_t from, unw_word_t ip, unw_proc_info_t *info, int needs_unwind_info,
			 void *argument)
{
	struct walk *walk = argument;
	struct place place = place_of(ip);
	walk->lacks_information = true;
	if (place.module)
		module_read_table(place.module);
	if (!place.module || !place.module->table_count)
		return -UNW_ENOINFO;
	walk->module = place.module;
	unw_dyn_info_t table = {
		.start_ip = place.mapping->start,
		.end_ip = place.mapping->end,
		.format = UNW_INFO_FORMAT_REMOTE_TABLE,
		.u.rti = { .segbase = place.module->table_base + place.bias,
			   .table_data = TABLE_ADDRESS,
			   .table_len = place.module->table_count * sizeof(struct table_entry) / sizeof(unw_word_t) },
	};
	int err = UNW_OBJ(dwarf_search_unwind_table)(from, ip, &table, info, needs_unwind_info, walk);
	walk->lacks_information = err == -UNW_ENOINFO;
	return err;
}

static void put_function(UNUSED unw_addr_space_t from, UNUSED unw_proc_info_t *info, UNUSED void *argument)
{
}

static int find_registered_code(UNUSED unw_addr_space_t from, unw_word_t *list, UNUSED void *argument)
{
	*list = 0;
	return -UNW_ENOINFO;
}

static int read_memory(UNUSED unw_addr_space_t from, unw_word_t addr, unw_word_t *value, int writes, void *argument)
{
	struct walk *walk = argument;
	if (writes || walk->reads == READS_MAX)
		return -UNW_EINVAL;
	walk->reads++;
	uint64_t entry = (addr - TABLE_ADDRESS) / sizeof(struct table_entry);
	if (walk->module && entry < walk->module->table_count) {
		memcpy(value, &walk->module->table[entry], sizeof(*value));
		return 0;
	}
	return guest_read_memory(addr, value, sizeof(*value)) == sizeof(*value) ? 0 : -UNW_EINVAL;
}

static int read_register(UNUSED unw_addr_space_t from, unw_regnum_t number, unw_word_t *value, int writes,
			 void *argument)
{
	const struct regs *r = &((struct walk *)argument)->regs;
	const uint64_t in_order[] = { r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8,
				      r->r9,  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->rip };
	if (writes || (size_t)number >= ARRAY_SIZE(in_order))
		return -UNW_EBADREG;
	*value = in_order[number];
	return 0;
}

static int read_fp_register(UNUSED unw_addr_space_t from, UNUSED unw_regnum_t number, unw_fpreg_t *value,
			    UNUSED int writes, UNUSED void *argument)
{
	*value = 0;
	return -UNW_EBADREG;
}

bool unwind_prepare(void)
{
	static unw_accessors_t accessors = { .find_proc_info = find_function,
					     .put_unwind_info = put_function,
					     .get_dyn_info_list_addr = find_registered_code,
					     .access_mem = read_memory,
					     .access_reg = read_register,
					     .access_fpreg = read_fp_register };
	space = unw_create_addr_space(&accessors, 0);
	return space && unw_set_caching_policy(space, UNW_CACHE_NONE) == 0 && elf_version(EV_CURRENT) != EV_NONE;
}

/* An address that is returned to may lie past the end of the function that made the call. */
static void describe(struct finding *finding, uint64_t addr, bool follows_call)
{
	struct place place = place_of(addr - follows_call);
	finding->frame.addr = addr;
	snprintf(finding->frame.place, FINDING_TEXT_SIZE, "%.*s", FINDING_TEXT_SIZE - 1,
		 place.mapping ? place.mapping->name : "");
	if (!place.module)
		return;
	finding->frame.is_in_file = true;
	finding->frame.in_file = addr - place.bias;
	const struct symbol *symbol = module_symbol(place.module, finding->frame.in_file - follows_call);
	if (!symbol)
		return;
	finding->frame.in_function = finding->frame.in_file - symbol->start;
	snprintf(finding->text, FINDING_TEXT_SIZE, "%.*s", FINDING_TEXT_SIZE - 1, symbol->name);
}

static bool is_code(uint64_t addr)
{
	const struct inspect_mapping *mapping = guest_mapping_at(addr);
	return mapping && (mapping->prot & PROT_EXEC);
}

/* Whether a direct call, or an indirect one of any length, may end here. */
static bool may_follow_call(uint64_t addr)
{
	uint8_t code[LONGEST_CALL];
	const uint8_t *end = code + sizeof(code);
	if (!is_code(addr - 1) || guest_read_memory(addr - sizeof(code), code, sizeof(code)) != sizeof(code))
		return false;
	for (const uint8_t *start = code; start + 2 <= end; start++)
		if ((*start == DIRECT_CALL && end - start == DIRECT_CALL_LENGTH) ||
		    (*start == INDIRECT_CALL && (start[1] & OPERATION_BITS) == OPERATION_CALL))
			return true;
	return false;
}

/* Moves the walk's registers to the nearest likely caller. */
static bool guess_caller(struct walk *walk, uint64_t stack, uint64_t frame_pointer)
{
	uint64_t words[SCANNED_WORDS];
	size_t count = guest_read_memory(stack, words, sizeof(words)) / sizeof(*words);
	for (size_t i = 0; i < count; i++) {
		if (may_follow_call(words[i])) {
			/* libunwind takes a first frame's address to be inside an instruction of that function. */
			walk->regs = (struct regs){ .rip = words[i] - 1,
						    .rsp = stack + (i + 1) * sizeof(*words),
						    .rbp = frame_pointer };
			return true;
		}
	}
	return false;
}

static uint64_t register_of(unw_cursor_t *cursor, unw_regnum_t number)
{
	unw_word_t value;
	return unw_get_reg(cursor, number, &value) < 0 ? 0 : value;
}

/* How a frame was found. */
enum way {
	BY_REGISTERS,
	BY_TABLE,
	BY_FRAME_POINTER,
	BY_GUESS,
	AT_END,
	LOST,
};

static enum way step(unw_cursor_t *cursor, struct walk *walk, enum way before)
{
	uint64_t stack = register_of(cursor, UNW_REG_SP), frame_pointer = register_of(cursor, UNW_X86_64_RBP);
	walk->lacks_information = false;
	int more = unw_step(cursor);
	uint64_t addr = more > 0 ? register_of(cursor, UNW_REG_IP) : 0;
	if (!walk->lacks_information)
		return addr ? BY_TABLE : more < 0 ? LOST : AT_END;
	if (addr && is_code(addr - 1))
		return BY_FRAME_POINTER;
	if (before == BY_FRAME_POINTER)
		return AT_END;
	if (guess_caller(walk, stack, frame_pointer) && unw_init_remote(cursor, space, walk) == 0)
		return BY_GUESS;
	return before == BY_REGISTERS ? LOST : AT_END;
}

const char *unwind_thread(const struct inspect_thread *thread, void (*found)(const struct finding *frame))
{
	struct walk walk = { .regs = thread->regs };
	unw_cursor_t cursor;
	enum way way = unw_init_remote(&cursor, space, &walk) < 0 ? LOST : BY_REGISTERS;
	for (int depth = 0; way < AT_END; depth++, way = step(&cursor, &walk, way)) {
		if (depth == FRAMES_MAX)
			return "further frames are left out";
		struct finding finding = { .kind = FINDING_FRAME, .frame.is_guess = way == BY_GUESS };
		finding.frame.was_interrupted = way == BY_TABLE && unw_is_signal_frame(&cursor) > 0;
		describe(&finding, register_of(&cursor, UNW_REG_IP) + (way == BY_GUESS),
			 way == BY_REGISTERS ? thread->call >= 0 : !finding.frame.was_interrupted);
		found(&finding);
	}
	return guest_has_moved_on()	 ? "the thread has moved on"
	       : walk.reads == READS_MAX ? "the unwind information does not end"
	       : way == LOST		 ? "the stack or its unwind information is damaged or missing"
					 : NULL;
}
