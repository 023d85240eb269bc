/* What the two targets of kordon serve share: a key, and one sandbox that is only a record. */
#pragma once

#include "tests/fuzz/parsers/fuzz.h"

#define SOME_KEY "0123456789abcdef"
#define SOME_ID "box"
#define SOME_TOKEN "token"

/* In guest_ports.c. Call it for each input. */
void server_begin(void);
