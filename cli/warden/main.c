/* The warden's main: takes its plan, starts its parts, shuts itself in, and then obeys the keeper until that goes. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/audit/audit.h"
#include "cli/oci/files.h"
#include "cli/warden/egress.h"
#include "cli/warden/orders.h"
#include "cli/warden/secrets.h"
#include "cli/warden/warden.h"

struct event_base *warden_loop;

void *warden_alloc(size_t size)
{
	return memset(resize_array(NULL, 1, size), 0, size);
}

struct event *warden_event(int fd, short events, event_callback_fn callback, void *argument)
{
	struct event *event = event_new(warden_loop, fd, events, callback, argument);
	if (!event)
		die("the warden is out of memory");
	return event;
}

static void tell_of_death(const char *message)
{
	news_send("fatal", json_object_new_string(message));
	_exit(EXIT_KORDON_FAILED);
}

/* Parts start before the walls go up, so this is where they open files and listen. The plan stays for good. */
static void start(struct field plan, struct descriptors *fds, struct json_object *answer)
{
	json_object_get(plan.value);
	egress_start(plan, fds, answer);
	secrets_start(plan, fds, answer);
	audit_start(plan, fds);
	warden_confine();
}

/* `ending` has no value if the keeper went without a word. */
static _Noreturn void finish(struct field ending)
{
	egress_finish();
	audit_finish(ending);
	news_send("answer", json_object_new_object());
	_exit(EXIT_SUCCESS);
}

/* A part that keeps one of `fds` sets it to -1. */
static void obey(enum order_kind kind, struct field contents, struct descriptors *fds)
{
	struct json_object *answer = kind == ORDER_RECORD ? NULL : json_object_new_object();
	switch (kind) {
	case ORDER_PLAN:
		start(contents, fds, answer);
		break;
	case ORDER_RULES:
		egress_change_rules(contents, fds);
		break;
	case ORDER_GUARD:
		egress_guard(fds);
		break;
	case ORDER_RECORD:
		audit_order(contents);
		break;
	case ORDER_FINISH:
		finish(contents);
	}
	if (answer)
		news_send("answer", answer);
}

static void take_order(void)
{
	struct control_command order;
	struct descriptors fds;
	int err = command_receive(WARDEN_FD_KEEPER, &order, &fds);
	if (err == -EAGAIN || err == -EINTR)
		return;
	if (err == -EPIPE || err == -ECONNRESET)
		finish((struct field){ 0 });
	size_t length;
	char *text = err < 0 ? NULL : read_to_end(fds.of[BOOT_FD_MESSAGE], &length);
	if (!text)
		die("the warden cannot read its orders: %s", strerror(err < 0 ? -err : errno));
	struct field contents = field_parse(text, length, "the warden's orders");
	explicit_bzero(text, length);
	free(text);
	obey(order.kind, contents, &fds);
	json_object_put(contents.value);
	descriptors_close(&fds);
}

static void prepare_process(void)
{
	struct rlimit files;
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	/* It must outlive the keeper by a moment, to end what it has begun. */
	signal(SIGTERM, SIG_IGN);
	/* No core file or debugger is to see what it holds. */
	prctl(PR_SET_DUMPABLE, 0);
	prctl(PR_SET_NAME, "kordon-warden");
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}

static void on_order(UNUSED int fd, UNUSED short events, void *has_order)
{
	*(bool *)has_order = true;
}

int main(void)
{
	struct stat status;
	if (fstat(WARDEN_FD_KEEPER, &status) < 0 || !S_ISSOCK(status.st_mode)) {
		fputs("kordon-warden is a part of Kordon and does not run alone; see kordon --help\n", stderr);
		return EXIT_KORDON_FAILED;
	}
	die_through(tell_of_death);
	prepare_process();
	warden_loop = event_base_new();
	if (!warden_loop)
		die("the warden cannot create its event loop: %m");

	/* Orders are obeyed between turns of the loop, so that finishing can run it some more. */
	bool has_order = false;
	struct event *orders = warden_event(WARDEN_FD_KEEPER, EV_READ, on_order, &has_order);
	for (;; has_order = false) {
		event_add(orders, NULL);
		while (!has_order)
			if (event_base_loop(warden_loop, EVLOOP_ONCE) < 0)
				die("the warden's event loop failed: %m");
		take_order();
	}
}
