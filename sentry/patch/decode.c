/* A table-driven length decoder. */
#include "sentry/patch/decode.h"

#define LENGTH_MAX ((size_t)15)
#define ESCAPE 0x0f
#define REX_WIDE 8

/* What follows each opcode, sixteen to a row:
 *   .  nothing        b  one byte        w  two bytes       e  three bytes      d  four bytes
 *   z  two or four    v  two, four or eight                 o  an address
 *   m  a ModRM byte   B  ModRM and b     Z  ModRM and z     t, T  B or Z for `test`, else m
 *   p  is a prefix    r  is a REX prefix x  starts another map                  !  is unknown */
static const char one_byte[] = "mmmmbz!!mmmmbz!x"
			       "mmmmbz!!mmmmbz!!"
			       "mmmmbzp!mmmmbzp!"
			       "mmmmbzp!mmmmbzp!"
			       "rrrrrrrrrrrrrrrr"
			       "................"
			       "!!xmppppzZbB...."
			       "bbbbbbbbbbbbbbbb"
			       "BZ!Bmmmmmmmmmmmm"
			       "..........!....."
			       "oooo....bz......"
			       "bbbbbbbbvvvvvvvv"
			       "BBw.xxBZe.w..b!."
			       "mmmm!!!.mmmmmmmm"
			       "bbbbbbbbdd!b...."
			       "p.pp..tT......mm";

static const char two_byte[] = "mmmm!.....!.!m!!"
			       "mmmmmmmmmmmmmmmm"
			       "!!!!!!!!mmmmmmmm"
			       "......!.x!x!!!!!"
			       "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmm"
			       "BBBBmmm.!!!!mmmm"
			       "dddddddddddddddd"
			       "mmmmmmmmmmmmmmmm"
			       "...mBm!!...mBmmm"
			       "mmmmmmmmmmBmmmmm"
			       "mmBmBBBm........"
			       "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmm";

enum map {
	MAP_ONE_BYTE,
	MAP_0F,
	MAP_0F38,
	MAP_0F3A
};

struct decoder {
	struct cursor code;
	const uint8_t *start;
	bool prefixed, short_operand, short_address, wide, vector;
	enum map map;
	uint8_t opcode, modrm, relative_at;
};

static bool next_byte(struct decoder *d, uint8_t *byte)
{
	return cursor_read(&d->code, byte, 1);
}

/* VEX and EVEX name their map in the byte after the first. */
static bool read_vector_prefix(struct decoder *d)
{
	enum {
		VEX3 = 0xc4,
		VEX2 = 0xc5
	};
	uint8_t first = d->opcode, second;
	if (!next_byte(d, &second) || !cursor_skip(&d->code, first == VEX2 ? 0 : first == VEX3 ? 1 : 2))
		return false;
	unsigned map = first == VEX2 ? MAP_0F : second & (first == VEX3 ? 0x1f : 0x0f);
	d->vector = true;
	d->map = (enum map)map;
	return map >= MAP_0F && map <= MAP_0F3A && next_byte(d, &d->opcode);
}

/* Returns the opcode's letter in the tables. */
static char read_opcode(struct decoder *d)
{
	for (;; d->prefixed = true) {
		if (!next_byte(d, &d->opcode))
			return '!';
		char form = one_byte[d->opcode];
		if (form == 'x')
			break;
		if (form != 'p' && form != 'r')
			return form;
		d->wide = form == 'r' && (d->opcode & REX_WIDE);
		d->short_operand |= d->opcode == 0x66;
		d->short_address |= d->opcode == 0x67;
	}
	d->map = MAP_0F;
	if (d->opcode == ESCAPE ? !next_byte(d, &d->opcode) : !read_vector_prefix(d))
		return '!';
	if (!d->vector && two_byte[d->opcode] == 'x') {
		d->map = d->opcode == 0x38 ? MAP_0F38 : MAP_0F3A;
		if (!next_byte(d, &d->opcode))
			return '!';
	}
	if (d->map == MAP_0F)
		return two_byte[d->opcode];
	return d->map == MAP_0F38 ? 'm' : 'B';
}

static bool read_modrm(struct decoder *d)
{
	enum {
		HAS_SIB = 4,
		NO_BASE = 5,
		REGISTER = 3
	};
	if (!next_byte(d, &d->modrm))
		return false;
	uint8_t mode = d->modrm >> 6, base = d->modrm & 7;
	if (mode == REGISTER)
		return true;
	if (mode == 0 && base == NO_BASE)
		d->relative_at = (uint8_t)(d->code.pos - d->start);
	if (base == HAS_SIB && !next_byte(d, &base))
		return false;
	return cursor_skip(&d->code, mode == 1 ? 1 : mode == 2 || (base & 7) == NO_BASE ? 4 : 0);
}

static unsigned modrm_operation(const struct decoder *d)
{
	return d->modrm >> 3 & 7;
}

static size_t immediate_length(const struct decoder *d, char form)
{
	size_t operand = d->short_operand && !d->wide ? 2 : 4;
	switch (form) {
	case 'b':
	case 'B':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'd':
		return 4;
	case 'z':
	case 'Z':
		return operand;
	case 'v':
		return d->wide ? 8 : operand;
	case 'o':
		return d->short_address ? 4 : 8;
	case 't':
		return modrm_operation(d) < 2;
	case 'T':
		return modrm_operation(d) < 2 ? operand : 0;
	default:
		return 0;
	}
}

static bool between(uint8_t opcode, uint8_t first, uint8_t last)
{
	return opcode >= first && opcode <= last;
}

/* Integer moves and arithmetic, which is all that sets up a system call. */
static bool is_plain(const struct decoder *d)
{
	uint8_t op = d->opcode;
	if (d->vector || d->short_address || d->map > MAP_0F)
		return false;
	if (d->map == MAP_0F)
		return op == 0x1f || between(op, 0x40, 0x4f) || between(op, 0xb6, 0xb7) || between(op, 0xbe, 0xbf);
	if (between(op, 0xc6, 0xc7))
		return modrm_operation(d) == 0;
	return op <= 0x63 || between(op, 0x80, 0x8b) || op == 0x8d || between(op, 0x90, 0x99) ||
	       between(op, 0xb0, 0xc1);
}

static void classify(const struct decoder *d, struct instruction *out)
{
	bool bare = !d->prefixed && !d->vector;
	if (bare && d->map == MAP_0F && d->opcode == 0x05) {
		out->kind = INSTRUCTION_SYSCALL;
	} else if (bare && d->map == MAP_ONE_BYTE && between(d->opcode, 0x70, 0x7f)) {
		out->kind = INSTRUCTION_BRANCH;
		out->distance = (d->start[1] ^ 0x80) - 0x80;
	} else if (bare && d->map == MAP_0F && between(d->opcode, 0x80, 0x8f)) {
		out->kind = INSTRUCTION_BRANCH;
		memcpy(&out->distance, d->start + 2, sizeof(out->distance));
	} else if (is_plain(d)) {
		out->kind = INSTRUCTION_PLAIN;
	}
	out->condition = d->opcode & 0xf;
}

bool decode_instruction(struct cursor *code, struct instruction *out)
{
	struct decoder d = { .code = { code->pos, min(code->left, LENGTH_MAX) }, .start = code->pos };
	char form = read_opcode(&d);
	if (form == '!' || form == 'x' || (strchr("mBZtT", form) && !read_modrm(&d)) ||
	    !cursor_skip(&d.code, immediate_length(&d, form)))
		return false;
	/* AMD's XOP instructions start as a `pop` with an operation that it does not have. */
	if (d.map == MAP_ONE_BYTE && d.opcode == 0x8f && modrm_operation(&d) != 0)
		return false;
	*out = (struct instruction){ .length = (uint8_t)(d.code.pos - d.start), .relative_at = d.relative_at };
	classify(&d, out);
	return cursor_skip(code, out->length);
}
