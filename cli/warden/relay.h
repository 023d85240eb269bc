/* Moves the bytes of one direction of a connection. It holds one portion at a time, so a slow reader holds back the
 * writer. What need not be read is spliced through a pipe, and never copied. */
#pragma once

#include "cli/warden/inspect.h"
#include "cli/warden/network.h"

struct relay {
	int from, to;
	enum direction direction;
	struct inspector *inspector; /* or NULL */
	bool may_read, may_write; /* the owner sets these when the host says so */
	uint64_t total; /* delivered */
	nanos due; /* when what it holds may be delivered */

	/* Private. In the buffer, sent <= cleared <= end, and the inspector has yet to take what lies from `seen` on.
	 */
	struct relay_pipe *pipe;
	size_t piped;
	uint8_t *buffer;
	size_t seen, sent, cleared, end;
};

enum relay_result {
	RELAY_WAITS, /* for either socket */
	RELAY_PAUSES, /* until `due`, which may be now */
	RELAY_ENDED, /* all has been delivered */
	RELAY_SOURCE_FAILED, /* the same */
	RELAY_SINK_FAILED,
	RELAY_REFUSED, /* by the inspector's judge */
	RELAY_MALFORMED,
};

enum relay_result relay_run(struct relay *relay);
/* Drops what it holds. */
void relay_clear(struct relay *relay);
