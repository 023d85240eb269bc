/* Takes in the sentry's reports, which are hostile. */
#pragma once

#include "cli/util.h"

/* False if none is there yet. Otherwise the report is checked and its texts are terminated; a damaged one
 * has become a REPORT_FAILED, and it is zeroed if the other end has gone. */
MUST_USE bool report_receive(int socket, struct control_report *report);
/* Waits for the next one. */
struct control_report report_await(int socket);

/* As a shell gives it for a wait() status. */
int exit_code_of(int status);
