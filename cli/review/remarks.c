/* Gathers paths into lines. */
#include "cli/review/remarks.h"

#include <inttypes.h>
#include <stdlib.h>

#define PATHS_SHOWN 10

void remark_add(struct remark *remark, const struct place *place)
{
	if (place == remark->last)
		return;
	remark->last = place;
	if (remark->count++ >= PATHS_SHOWN)
		return;
	char *label = place_label(place), *former = remark->paths;
	remark->paths = former ? format_string("%s, %s", former, label) : format_string("%s", label);
	free(former);
	free(label);
}

void remark_say(const struct remark *remark)
{
	if (remark->count > PATHS_SHOWN)
		say("%s %s and %" PRIu64 " more%s", remark->before, remark->paths, remark->count - PATHS_SHOWN,
		    remark->after);
	else if (remark->count)
		say("%s %s%s", remark->before, remark->paths, remark->after);
}
