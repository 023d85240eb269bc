/* Deadlines, pausing, network rules and the end of a sandbox. */
#include <sys/mman.h>

#include "cli/serve/boxes.h"
#include "cli/serve/ceiling.h"
#include "platform/base/host.h"

static bool ask_on(int keeper, struct request *request, struct box *box, uint32_t kind, const struct descriptors *fds)
{
	struct monitor_reply reply;
	int err = driver_ask(keeper, (struct control_command){ .kind = kind }, fds, &reply);
	if (err == 0)
		WRITE_ONCE(box->is_paused, reply.status == STATUS_PAUSED);
	return err == 0 || refuse(request, err == -EPIPE ? MHD_HTTP_NOT_FOUND : MHD_HTTP_INTERNAL_SERVER_ERROR,
				  "%s: %s", box->id, reply.failure);
}

static bool ask(struct request *request, struct box *box, uint32_t kind, const struct descriptors *fds)
{
	AUTO_CLOSE int keeper = driver_connect(box->id);
	return ask_on(keeper, request, box, kind, fds);
}

bool refuse_run(struct request *request, const char *action, struct driver_run *run)
{
	return (!request->box || ask(request, request->box, REQUEST_STATUS, NULL)) &&
	       refuse(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "cannot %s: %s", action, driver_failure(run));
}

/* On the wall clock. */
static nanos latest_end(struct json_object *record)
{
	nanos lifetime = ceiling.limits.timeout;
	return lifetime ? number_member(record, "startedAt") + min(lifetime, FOREVER / 4) : FOREVER;
}

void record_set_timeout(struct json_object *record, int64_t seconds)
{
	put_number(record, "endAt", (uint64_t)min(wall_clock() + seconds * SECOND, latest_end(record)));
}

bool box_update(struct request *request, struct box *box, struct json_object *record, struct json_object *changes)
{
	AUTO_JSON *all = changes ? json_object_get(changes) : json_object_new_object();
	bool outlasts_deadline = READ_ONCE(box->is_paused) || bool_member(record, "autoPause");
	nanos end = outlasts_deadline ? latest_end(record) : number_member(record, "endAt");
	put_number(all, "timeout", end == FOREVER ? 0 : (uint64_t)max(end - wall_clock(), MILLISECOND));
	const char *text = json_text(all, false);
	AUTO_CLOSE int file = memfd_create("kordon-update", MFD_CLOEXEC);
	if (file < 0 || !write_all(file, text, strlen(text)))
		return refuse(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "cannot pass the changes on: %m");
	struct descriptors fds = descriptors_of(BOOT_FD_MESSAGE, file);
	if (!ask(request, box, REQUEST_UPDATE, &fds))
		return false;
	/* With no time left, it may be gone before its record is. */
	return box_store(end <= wall_clock() ? NULL : request, box, record) || end <= wall_clock();
}

bool box_pause(struct request *request, struct box *box)
{
	AUTO_JSON *record = box_record(box);
	return ask(request, box, REQUEST_STATUS, NULL) &&
	       (READ_ONCE(box->is_paused) || ask(request, box, REQUEST_PAUSE, NULL)) &&
	       box_update(request, box, record, NULL);
}

/* Hold `changing`. With `only_longer`, one that runs keeps a later deadline. */
static bool run_for(struct request *request, struct box *box, int64_t seconds, bool only_longer)
{
	AUTO_JSON *record = box_record(box);
	nanos before = number_member(record, "endAt");
	record_set_timeout(record, seconds);
	if (READ_ONCE(box->is_paused))
		return ask(request, box, REQUEST_RESUME, NULL) && box_update(request, box, record, NULL);
	return (only_longer && number_member(record, "endAt") <= before) || box_update(request, box, record, NULL);
}

static bool resume_by_itself(struct request *request, struct box *box)
{
	AUTO_JSON *record = box_record(box);
	if (!bool_member(record, "autoResume"))
		return refuse(request, MHD_HTTP_BAD_GATEWAY, "the sandbox %s is paused; connect to resume it", box->id);
	LOCKED(&box->changing);
	return run_for(request, box, max(number_member(record, "timeout"), USUAL_TIMEOUT), true);
}

int box_enter(struct request *request, struct box *box)
{
	struct monitor_reply reply;
	int keeper = driver_connect(box->id);
	if (driver_ask(keeper, (struct control_command){ .kind = REQUEST_STATUS }, NULL, &reply) < 0)
		refuse(request, MHD_HTTP_BAD_GATEWAY, "%s: %s", box->id, reply.failure);
	else if (reply.status != STATUS_PAUSED || resume_by_itself(request, box))
		return keeper;
	host_close(keeper);
	return -1;
}

static int64_t wanted_timeout(struct request *request, const char *key, int64_t fallback)
{
	return want_number(request, request->body, key, LONGEST_TIMEOUT, fallback);
}

static void refuse_loss_of_memory(struct request *request)
{
	if (!want_bool(request, request->body, "memory", true))
		refuse(request, MHD_HTTP_NOT_IMPLEMENTED,
		       "a paused sandbox always keeps its memory in Kordon; leave 'memory' out");
}

static void connect_to(struct request *request, bool must_be_paused)
{
	struct box *box = request->box;
	int64_t seconds = wanted_timeout(request, "timeout", USUAL_TIMEOUT);
	refuse_loss_of_memory(request);
	LOCKED(&box->changing);
	if (request->has_failed || !ask(request, box, REQUEST_STATUS, NULL))
		return;
	bool was_paused = READ_ONCE(box->is_paused);
	if (must_be_paused && !was_paused)
		refuse(request, MHD_HTTP_CONFLICT, "the sandbox %s is running already", box->id);
	else if (run_for(request, box, seconds, true))
		reply_json(request, was_paused ? MHD_HTTP_CREATED : MHD_HTTP_OK, box_greeting(box));
}

void api_connect(struct request *request)
{
	connect_to(request, false);
}

void api_resume(struct request *request)
{
	connect_to(request, true);
}

void api_pause(struct request *request)
{
	struct box *box = request->box;
	refuse_loss_of_memory(request);
	LOCKED(&box->changing);
	if (request->has_failed || !ask(request, box, REQUEST_STATUS, NULL))
		return;
	if (READ_ONCE(box->is_paused))
		refuse(request, MHD_HTTP_CONFLICT, "the sandbox %s is paused already", box->id);
	else if (box_pause(request, box))
		reply_json(request, MHD_HTTP_NO_CONTENT, NULL);
}

static void set_deadline(struct request *request, int64_t seconds, bool only_longer)
{
	struct box *box = request->box;
	LOCKED(&box->changing);
	if (request->has_failed || !ask(request, box, REQUEST_STATUS, NULL))
		return;
	if (READ_ONCE(box->is_paused))
		refuse(request, MHD_HTTP_CONFLICT, "the sandbox %s is paused; connect to resume it", box->id);
	else if (run_for(request, box, seconds, only_longer))
		reply_json(request, MHD_HTTP_NO_CONTENT, NULL);
}

void api_timeout(struct request *request)
{
	int64_t seconds = wanted_timeout(request, "timeout", -1);
	if (seconds < 0)
		refuse(request, MHD_HTTP_BAD_REQUEST, "'timeout' is missing");
	set_deadline(request, seconds, false);
}

void api_refresh(struct request *request)
{
	set_deadline(request, wanted_timeout(request, "duration", USUAL_TIMEOUT), true);
}

void api_network(struct request *request)
{
	struct box *box = request->box;
	want_only(request, request->body, "allowOut denyOut allow_internet_access");
	AUTO_JSON *wanted = network_wanted(request, request->body);
	AUTO_JSON *changes = json_object_new_object();
	put_bool(changes, "reset-rules", true);
	if (!network_rules(request, wanted, changes))
		return;
	LOCKED(&box->changing);
	AUTO_JSON *record = box_record(box);
	json_object_object_add(record, "network", TAKE(wanted));
	if (box_update(request, box, record, changes))
		reply_json(request, MHD_HTTP_NO_CONTENT, NULL);
}

void api_kill(struct request *request)
{
	box_delete(request->box);
	reply_json(request, MHD_HTTP_NO_CONTENT, NULL);
}
