/* Starts the warden, gives it orders and takes its news. */
#include "cli/warden/client.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/audit/notes.h"
#include "cli/audit/prepare.h"
#include "cli/launch.h"
#include "cli/limits.h"
#include "cli/warden/guest_files.h"
#include "cli/warden/orders.h"
#include "cli/warden/plan.h"
#include "cli/warden/rules.h"
#include "cli/warden/secret_plan.h"
#include "cli/warden/specs.h"
#include "platform/base/host.h"

#define PATIENCE_MS 20000
#define ROOM_FOR_MESSAGES (256 * KIB)
#define ROOM_FOR_FRAMES (4 * MIB)
/* So that a stream of denials cannot keep the caller from its other work. */
#define NEWS_AT_ONCE 256

static struct {
	struct policy policy;
	int pid, socket;
	int watch; /* an epoll descriptor */
	bool has_link, restricts, is_shut_in;
	struct strings published;
	struct denial *denials; /* that the caller has yet to be given; they own their texts */
	uint32_t denial_count;
	struct note_reader notes; /* the sentry's denials, unless the warden reads them for the audit log */
	const char *failure, *stop;
} warden = { .socket = -1, .watch = -1, .notes.ended = true };

void egress_check(const struct egress_policy *egress)
{
	struct rules rules;
	const char *fault = rules_parse(egress->allow, egress->deny, &rules);
	if (fault)
		die("%s", fault);
	rules_free(&rules);
	for (uint32_t i = 0; i < egress->secrets.count; i++)
		secret_spec_parse(egress->secrets.items[i]);
	for (uint32_t i = 0; i < egress->hosts.count; i++)
		given_host_parse(egress->hosts.items[i]);
	for (uint32_t i = 0; i < egress->resolvers.count; i++)
		resolver_parse(egress->resolvers.items[i]);
	for (uint32_t i = 0; i < egress->published.count; i++)
		published_port_parse(egress->published.items[i]);
}

static void fail(const char *why)
{
	warden.failure = warden.failure ?: format_string("%s", why);
}

static void keep_denial(struct denial denial)
{
	denial.target = format_string("%s", denial.target);
	denial.why = format_string("%s", denial.why);
	APPEND(warden.denials, warden.denial_count) = denial;
}

static void take_note(const struct note *note, const struct strings *strings, UNUSED void *context)
{
	struct denial denial;
	if (note_as_denial(note, strings, &denial))
		keep_denial(denial);
}

static void take_notes(void)
{
	if (warden.notes.ended)
		return;
	notes_read(&warden.notes, take_note, NULL);
	if (warden.notes.ended)
		epoll_ctl(warden.watch, EPOLL_CTL_DEL, warden.notes.fd, NULL);
}

static void take_denial(struct field denied)
{
	keep_denial((struct denial){
		.kind = (enum denial_kind)field_unsigned(field_of(denied, "kind"), DENIED_FILE),
		.target = field_string(field_of(denied, "target"), ""),
		.why = field_string(field_of(denied, "why"), ""),
		.count = field_unsigned(field_of(denied, "count"), UINT64_MAX),
	});
}

/* False if there was none. `*answer` is set if it was one. */
static bool take_news(struct json_object **answer)
{
	static char text[LONGEST_NEWS];
	ssize_t length = recv(warden.socket, text, sizeof(text) - 1, MSG_DONTWAIT);
	/* A reset means that the warden left orders unread. Its news is still there. */
	if (length < 0 && (errno == EINTR || errno == ECONNRESET))
		return true;
	if (length == 0 || (length < 0 && errno != EAGAIN))
		fail("the warden has gone; if nothing killed it, check that its libraries are installed");
	if (length <= 0)
		return false;
	text[length] = '\0';
	struct json_object *news = json_tokener_parse(text), *member;
	if (json_object_object_get_ex(news, "denied", &member))
		take_denial((struct field){ member, "the warden's news", "denied", 0 });
	else if (json_object_object_get_ex(news, "fatal", &member))
		fail(json_object_get_string(member));
	else if (json_object_object_get_ex(news, "stop", &member))
		warden.stop = format_string("%s", json_object_get_string(member));
	else if (answer && json_object_object_get_ex(news, "answer", &member))
		*answer = json_object_get(member);
	json_object_put(news);
	return true;
}

static bool await(short events)
{
	struct pollfd entry = { .fd = warden.socket, .events = events };
	if (poll(&entry, 1, PATIENCE_MS) == 0)
		fail("the warden does not answer");
	return !warden.failure;
}

/* Takes `contents`, which may be NULL. If the warden has gone, its last news says why. */
static void send_order(enum order_kind kind, struct json_object *contents, struct descriptors fds)
{
	const char *text = contents ? json_text(contents, false) : "{}";
	AUTO_CLOSE int file = memfd_create("kordon-order", MFD_CLOEXEC);
	if (file < 0 || !write_all(file, text, strlen(text)) || lseek(file, 0, SEEK_SET) < 0)
		fail(format_string("cannot write to the warden: %m"));
	json_object_put(contents);
	fds.of[BOOT_FD_MESSAGE] = file;
	int err = -EAGAIN;
	while (err == -EAGAIN && await(POLLOUT))
		err = command_send(warden.socket, (struct control_command){ .kind = kind }, &fds);
	if (err < 0 && err != -EPIPE && err != -ECONNRESET)
		fail(format_string("cannot reach the warden: %s", strerror(-err)));
}

/* The caller owns the answer. NULL if the warden has failed. */
static struct json_object *ask(enum order_kind kind, struct json_object *contents, struct descriptors fds)
{
	struct json_object *answer = NULL;
	send_order(kind, contents, fds);
	while (!answer && await(POLLIN))
		take_news(&answer);
	return answer;
}

/* It keeps none of the caller's streams, whose readers may be waiting for their end. */
static _Noreturn void become_warden(int program, int socket)
{
	int null = open("/dev/null", O_RDWR), fds[BOOT_FD_COUNT];
	for (int fd = 0; fd < BOOT_FD_COUNT; fd++)
		fds[fd] = fd < WARDEN_FD_KEEPER ? null : fd == WARDEN_FD_KEEPER ? socket : -1;
	char *const argv[] = { "kordon-warden", NULL }, *const envp[] = { NULL };
	if (null >= 0 && setsid() > 0 && walls_arrange_descriptors(fds, &program) == 0)
		host_call(execveat, program, "", argv, envp, AT_EMPTY_PATH);
	_exit(EXIT_KORDON_FAILED);
}

static bool make_pair(int ends[2], int room)
{
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0) {
		fail(format_string("cannot create a socket for the warden: %m"));
		return false;
	}
	/* Only root may pass the host's usual limit. */
	for (int i = 0; i < 2; i++)
		if (setsockopt(ends[i], SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof(room)) < 0)
			setsockopt(ends[i], SOL_SOCKET, SO_SNDBUF, &room, sizeof(room));
	return true;
}

static void watch(int fd)
{
	must(epoll_ctl(warden.watch, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN }),
	     "watch the warden");
}

/* Takes `plan`, and returns the answer, which has no value if the warden has failed. */
static struct field start(struct json_object *plan, struct descriptors fds)
{
	AUTO_CLOSE int program = open_helper("kordon-warden");
	int ends[2];
	if (!make_pair(ends, ROOM_FOR_MESSAGES))
		return (struct field){ 0 };
	warden.pid = must(fork(), "start the warden");
	if (warden.pid == 0)
		become_warden(program, ends[1]);
	limits_count_process(warden.pid);
	close(ends[1]);
	warden.socket = ends[0];
	watch(warden.socket);
	struct field answer = { ask(ORDER_PLAN, plan, fds), "the warden", "", 0 };
	if (answer.value)
		warden.published = field_strings(field_of(answer, "published"));
	return answer;
}

/* Returns the sentry's end, and puts the warden's in `fds`. */
static int make_link(struct descriptors *fds)
{
	int ends[2] = { -1, -1 };
	warden.has_link = make_pair(ends, ROOM_FOR_MESSAGES);
	fds->of[BOOT_FD_EGRESS] = ends[1];
	return ends[0];
}

/* The first flag that sends the guest's connections through the warden, or NULL. */
static const char *restriction_in(const struct egress_policy *egress)
{
	return egress->secrets.count ? "--secret"
	       : egress->allow.count ? "--allow"
	       : egress->deny.count  ? "--deny"
				     : NULL;
}

static void check_network(const struct egress_policy *egress, const struct boot_settings *settings)
{
	const char *restriction = restriction_in(egress);
	const char *setting = egress->bandwidth		? "--bandwidth"
			      : egress->hosts.count	? "--add-host"
			      : egress->resolvers.count ? "--dns"
							: NULL;
	const char *flag = restriction ?: egress->published.count ? "-p" : setting;
	if (flag && settings->host_network)
		die("%s cannot be used with --network host, where the guest reaches all that you can; drop one of them",
		    flag);
	if (flag && !settings->is_container && settings->network.link_count)
		die("%s cannot be used with --network sandbox, which leaves the warden no way out; drop one of them",
		    flag);
	if (settings->is_container && !restriction && (setting || egress->published.count))
		die("a container's %s needs egress rules, without which it uses its veth; add an allow rule", flag);
}

void warden_say_chosen_ports(void)
{
	const struct egress_policy *egress = &warden.policy.egress;
	for (uint32_t i = 0; i < warden.published.count && i < egress->published.count; i++)
		if (published_port_parse(egress->published.items[i]).host.port == 0)
			say("published %s", warden.published.items[i]);
}

void warden_prepare(const struct policy *policy, struct boot_message *message, struct descriptors *for_sentry)
{
	const struct egress_policy *egress = &policy->egress;
	struct boot_settings *settings = &message->settings;
	egress_check(egress);
	check_network(egress, settings);
	if ((egress->allow.count || egress->secrets.count) && warden_proxy_fault())
		die("%s", warden_proxy_fault());
	if (policy->audit_key && !policy->audit)
		die("--audit-key has no log to sign; add --audit FILE");
	warden.policy = *policy;
	warden.watch = must(epoll_create1(EPOLL_CLOEXEC), "watch the warden");
	warden.restricts = restriction_in(egress);
	warden.is_shut_in =
		warden.restricts || !(settings->host_network || settings->is_container || settings->network.link_count);
	settings->is_shut_in = warden.is_shut_in;
	settings->has_egress = egress->allow.count || egress->secrets.count || egress->published.count ||
			       (warden.restricts && settings->is_container);
	if (settings->has_egress)
		add_resolver_files(message);
	if (!policy->audit) {
		warden.notes = (struct note_reader){ .fd = notes_open(NOTES_DENIALS, settings, for_sentry) };
		watch(warden.notes.fd);
	}
	if (!settings->has_egress && !policy->audit)
		return;

	struct descriptors fds = descriptors_none();
	if (settings->has_egress)
		for_sentry->of[BOOT_FD_EGRESS] = make_link(&fds);
	struct json_object *plan = warden_plan(policy);
	secrets_prepare(egress, message, plan, &fds);
	if (policy->audit) {
		fds.of[PLAN_FD_NOTES] = notes_open(NOTES_ALL, settings, for_sentry);
		audit_prepare(policy, message, plan, &fds);
	}
	struct field answer = start(plan, fds);
	descriptors_close(&fds);
	if (warden.failure)
		die("%s", warden.failure);
	secrets_add_files(egress, answer, message);
}

bool warden_restricts(void)
{
	return warden.restricts;
}

void warden_guard_links(int *sockets, uint32_t count)
{
	for (uint32_t i = 0; i < count && warden.restricts; i++) {
		int ends[2];
		struct descriptors fds = descriptors_none();
		if (make_pair(ends, ROOM_FOR_FRAMES)) {
			fds.of[BOOT_FD_LINKS] = sockets[i];
			fds.of[BOOT_FD_LINKS + 1] = ends[1];
			json_object_put(ask(ORDER_GUARD, NULL, fds));
		}
		if (warden.failure)
			die("%s", warden.failure);
		close(ends[1]);
		/* The number stays, since whoever took the veth over knows it. */
		must(dup3(ends[0], sockets[i], O_CLOEXEC), "guard the container's network");
		close(ends[0]);
	}
}

struct strings warden_published(void)
{
	return warden.published;
}

const char *warden_change_rules(const struct egress_policy *egress, int control)
{
	struct rules rules;
	const char *fault = rules_parse(egress->allow, egress->deny, &rules) ?: warden_proxy_fault();
	rules_free(&rules);
	if (fault)
		return fault;
	if (!warden.is_shut_in)
		return "its network does not lead through the warden; start it with egress rules to change them later";
	warden.policy.egress.allow = egress->allow;
	warden.policy.egress.deny = egress->deny;

	struct descriptors fds = descriptors_none(), for_sentry = descriptors_none();
	if (!warden.has_link)
		for_sentry.of[BOOT_FD_EGRESS] = make_link(&fds);
	if (warden.pid)
		json_object_put(ask(ORDER_RULES, warden_rules(&warden.policy.egress), fds));
	else
		start(warden_plan(&warden.policy), fds);
	if (for_sentry.of[BOOT_FD_EGRESS] >= 0 &&
	    command_send(control, (struct control_command){ .kind = COMMAND_EGRESS }, &for_sentry) < 0)
		fail("cannot give the sandbox its link to the warden");
	descriptors_close(&fds);
	descriptors_close(&for_sentry);
	return warden.failure;
}

int warden_descriptor(void)
{
	return warden.watch;
}

/* True if there were any. */
static bool hand_over_denials(struct ending *ending)
{
	take_notes();
	bool any = warden.denial_count > 0;
	for (uint32_t i = 0; i < warden.denial_count; i++) {
		ending_add_denial(ending, &warden.denials[i]);
		free((void *)warden.denials[i].target);
		free((void *)warden.denials[i].why);
	}
	warden.denial_count = 0;
	return any;
}

enum end_reason warden_serve(struct ending *ending)
{
	for (int i = 0; i < NEWS_AT_ONCE && warden.pid && take_news(NULL); i++)
		;
	bool denied = hand_over_denials(ending);
	if (!warden.failure && !warden.stop)
		return denied ? REASON_VIOLATION : REASON_NONE;
	epoll_ctl(warden.watch, EPOLL_CTL_DEL, warden.socket, NULL);
	ending->detail = warden.failure ?: warden.stop;
	return REASON_ERROR;
}

void warden_record(const char *event, struct json_object *fields)
{
	if (!warden.pid || !warden.policy.audit) {
		json_object_put(fields);
		return;
	}
	struct json_object *record = json_object_new_object();
	put_text(record, "event", event);
	json_object_object_add(record, "fields", fields);
	send_order(ORDER_RECORD, record, descriptors_none());
}

void warden_finish(struct ending *ending)
{
	if (warden.pid) {
		json_object_put(ask(ORDER_FINISH, ending_to_json(ending), descriptors_none()));
		kill(warden.pid, SIGKILL);
		reap_child(warden.pid);
		close(warden.socket);
		warden.pid = 0;
	}
	hand_over_denials(ending);
	if ((warden.failure || warden.stop) && ending->reason != REASON_ERROR) {
		ending->reason = REASON_ERROR;
		ending->exit_code = EXIT_KORDON_FAILED;
		ending->detail = warden.failure ?: warden.stop;
	}
}
