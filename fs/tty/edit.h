/* Echo and the editing of the line that is being typed. */
#pragma once

#include "fs/tty/ldisc.h"

enum erase_kind {
	ERASE_CHARACTER,
	ERASE_WORD,
	ERASE_LINE,
};

/* Shows a typed byte, as ^C if it is a control character and the settings ask for that. */
void edit_echo(struct ldisc *ldisc, uint8_t c);
/* The same for a byte that is about to join the input, if echo is on. */
void edit_echo_input(struct ldisc *ldisc, uint8_t c);
/* `key` is the byte that asked for it. */
void edit_erase(struct ldisc *ldisc, enum erase_kind kind, uint8_t key);
void edit_reprint(struct ldisc *ldisc, uint8_t key);
void edit_quote_next(struct ldisc *ldisc);
