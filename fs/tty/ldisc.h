/* The line discipline: what happens to bytes between a terminal's keyboard and screen (the master)
 * and the programs on it (the slave). It knows nothing of files, tasks or time, and never sleeps.
 *
 *   master write -> typed -> editing, signals -> input -> slave read
 *                                  | echo
 *   master read <------ output <- mapping <------------- slave write */
#pragma once

#include <asm/ioctls.h>
#include <asm/termbits.h>

#include "fs/tty.h"
#include "fs/tty/ring.h"

#define LDISC_TYPED_SIZE 16384u
#define LDISC_INPUT_SIZE 4096u
#define LDISC_OUTPUT_SIZE 32768u
#define LDISC_TAB_WIDTH 8u

/* Zeroed and given its settings, it is ready for use. */
struct ldisc {
	struct tty_settings settings; /* change them with ldisc_configure() */
	/* Left here for the owner to take. */
	uint32_t signals; /* a bit for each signal number that was typed */
	uint8_t packet_status; /* TIOCPKT_* */

	bool stopped; /* by the stop character or by tcflow() */
	bool suspended; /* by tcflow(), which alone can undo it */
	bool literal_next;
	bool erasing; /* ECHOPRT has opened its brackets */
	uint32_t column, line_column; /* of the cursor, and of the start of the line being edited */
	uint32_t line_start; /* in `input`: what lies before it is complete lines */
	uint32_t held; /* echoes at the end of `output` that wait for it to be started again */
	uint32_t scanned; /* bytes of `typed` whose flow control characters were acted on ahead of time */

	struct ring typed, input, output;
	uint64_t line_ends[LDISC_INPUT_SIZE / 64];
	uint8_t typed_bytes[LDISC_TYPED_SIZE], input_bytes[LDISC_INPUT_SIZE], output_bytes[LDISC_OUTPUT_SIZE];
};

extern const struct tty_settings ldisc_defaults;

/* With EXTPROC the master edits the lines. */
static inline bool ldisc_edits_lines(const struct ldisc *ldisc)
{
	return (ldisc->settings.lflag & (ICANON | EXTPROC)) == ICANON;
}

static inline bool ldisc_is_control(uint8_t c)
{
	return c < ' ' || c == 0x7f;
}

/* Whether the byte continues a character, and so takes no column. */
static inline bool ldisc_is_continuation(const struct ldisc *ldisc, uint8_t c)
{
	return (ldisc->settings.iflag & IUTF8) && (c & 0xc0) == 0x80;
}

/* Both take an index into `input`. */
static inline bool ldisc_ends_line(const struct ldisc *ldisc, uint32_t index)
{
	return ldisc->line_ends[index % LDISC_INPUT_SIZE / 64] >> index % 64 & 1;
}

static inline void ldisc_mark_line_end(struct ldisc *ldisc, uint32_t index, bool end)
{
	uint64_t *word = &ldisc->line_ends[index % LDISC_INPUT_SIZE / 64];
	*word = (*word & ~(1ull << index % 64)) | (uint64_t)end << index % 64;
}

void ldisc_configure(struct ldisc *ldisc, const struct tty_settings *settings);

/* Transfers return the bytes moved, -EAGAIN if they can move none, or -EFAULT. */
MUST_USE int64_t ldisc_type(struct ldisc *ldisc, struct iter *from);
uint32_t ldisc_typing_room(const struct ldisc *ldisc);
/* At most one line if it edits lines, where 0 is the end of the file. VMIN and VTIME are the caller's job. */
MUST_USE int64_t ldisc_read(struct ldisc *ldisc, struct iter *to);
/* Whether a read finds a line, or else `minimum` bytes. */
bool ldisc_can_read(const struct ldisc *ldisc, uint32_t minimum);
uint32_t ldisc_input_count(const struct ldisc *ldisc);
void ldisc_flush_input(struct ldisc *ldisc);
/* Drops only what is still on its way to the slave. */
void ldisc_flush_typed(struct ldisc *ldisc);

MUST_USE int64_t ldisc_write(struct ldisc *ldisc, struct iter *from);
bool ldisc_can_write(const struct ldisc *ldisc);
MUST_USE int64_t ldisc_take_output(struct ldisc *ldisc, struct iter *to);
uint32_t ldisc_output_count(const struct ldisc *ldisc);
/* Drops only what is still on its way to the master. */
void ldisc_flush_output(struct ldisc *ldisc);
void ldisc_stop(struct ldisc *ldisc);
void ldisc_start(struct ldisc *ldisc);

/* Add a byte to the output, with and without mapping. It is lost if there is no room. */
void ldisc_show(struct ldisc *ldisc, uint8_t c);
void ldisc_show_raw(struct ldisc *ldisc, uint8_t c);
