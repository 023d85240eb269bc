/* Writes the boot message, which sentry/boot/message.c parses. */
#pragma once

#include <stdio.h>

#include "sentry/boot/message.h"

/* `file` must be empty and able to seek. False if it could not be written. */
MUST_USE bool boot_message_write(const struct boot_message *message, FILE *file);
