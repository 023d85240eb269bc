/* `kordon debug --stacks`: runs kordon-unwind, bounds its time, and turns its findings into JSON and text. If a
 * thread's files crash or hang the helper, another one goes on with the next thread. Nothing is printed until the end,
 * so a slow reader keeps no thread waiting. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/debug/debug.h"
#include "cli/debug/findings.h"
#include "cli/launch.h"
#include "platform/base/host.h"

#define THREAD_PATIENCE (3 * INSPECT_PATIENCE)
#define TOTAL_PATIENCE (120 * SECOND)
/* Bounds the memory that the findings take. A frame counts as its texts and this much more. */
#define TOTAL_BYTES_MAX (256 * MIB)
#define FINDING_OVERHEAD KIB

static const char *const state_names[INSPECT_STATES] = {
	[INSPECT_RUNNING] = "running", [INSPECT_SLEEPING] = "sleeping", [INSPECT_STOPPED] = "stopped",
	[INSPECT_TRACED] = "traced",   [INSPECT_ZOMBIE] = "zombie",	[INSPECT_HELD] = "held",
};

struct survey {
	struct json_object *threads, *thread, *frames; /* the last two are the latest thread's */
	int32_t last_id;
	nanos deadline;
	uint64_t bytes;
	const char *failure; /* why threads are missing */
	bool is_over;
};

static void put_safe_text(struct survey *survey, struct json_object *object, const char *key, const char *text,
			  size_t size)
{
	char *safe = printable(text, strnlen(text, size));
	if (*safe)
		put_text(object, key, safe);
	survey->bytes += strlen(safe);
	free(safe);
}

static void put_address(struct json_object *object, const char *key, uint64_t addr)
{
	char text[sizeof("0x") + 2 * sizeof(addr)];
	snprintf(text, sizeof(text), "0x%lx", addr);
	put_text(object, key, text);
}

static bool add_thread(struct survey *survey, const struct inspect_thread *found)
{
	if (found->id <= survey->last_id || found->state >= INSPECT_STATES)
		return false;
	survey->last_id = found->id;
	struct json_object *thread = survey->thread = json_object_new_object();
	put_number(thread, "pid", (uint32_t)found->pid);
	put_number(thread, "tid", (uint32_t)found->tid);
	put_number(thread, "ppid", (uint32_t)found->ppid);
	put_text(thread, "name", "");
	put_safe_text(survey, thread, "name", found->name, sizeof(found->name));
	put_text(thread, "state", state_names[found->state]);
	survey->frames = json_object_new_array();
	json_object_object_add(thread, "frames", survey->frames);
	json_object_array_add(survey->threads, thread);
	return true;
}

static bool add_frame(struct survey *survey, const struct finding *found)
{
	if (json_object_array_length(survey->frames) == FRAMES_MAX)
		return false;
	struct json_object *frame = json_object_new_object();
	put_address(frame, "address", found->frame.addr);
	put_safe_text(survey, frame, "function", found->text, sizeof(found->text));
	if (found->text[0])
		put_address(frame, "function_offset", found->frame.in_function);
	put_safe_text(survey, frame, "file", found->frame.place, sizeof(found->frame.place));
	if (found->frame.is_in_file)
		put_address(frame, "file_address", found->frame.in_file);
	if (found->frame.was_interrupted)
		put_bool(frame, "interrupted", true);
	if (found->frame.is_guess)
		put_bool(frame, "guessed", true);
	json_object_array_add(survey->frames, frame);
	return true;
}

static void give_up(struct survey *survey, const char *why)
{
	survey->failure = why;
	survey->is_over = true;
}

/* False if it makes no sense. */
static bool take(struct survey *survey, const struct finding *found)
{
	survey->bytes += FINDING_OVERHEAD;
	switch (found->kind) {
	case FINDING_THREAD:
		return add_thread(survey, &found->thread);
	case FINDING_FRAME:
		return survey->thread && add_frame(survey, found);
	case FINDING_CALL:
	case FINDING_CUT:
		if (survey->thread)
			put_safe_text(survey, survey->thread, found->kind == FINDING_CALL ? "call" : "incomplete",
				      found->text, sizeof(found->text));
		return survey->thread;
	case FINDING_END:
		give_up(survey, found->text[0] ? format_string("%.*s", (int)sizeof(found->text), found->text) : NULL);
		return true;
	default:
		return false;
	}
}

/* Returns its pid. */
static int start_helper(int session, int findings, int32_t after)
{
	AUTO_CLOSE int program = open_helper("kordon-unwind");
	char *const argv[] = { "kordon-unwind", format_string("%d", after), NULL }, *const envp[] = { NULL };
	int parent = getpid(), pid = must(fork(), "start kordon-unwind");
	if (pid > 0)
		return pid;
	die_through(NULL);
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent && dup2(session, STDIN_FILENO) >= 0 &&
	    dup2(findings, STDOUT_FILENO) >= 0)
		errno = -(int)host_call(execveat, program, "", argv, envp, AT_EMPTY_PATH);
	die("cannot run kordon-unwind: %m");
}

/* Returns NULL, or what went wrong. */
static const char *receive(int pipe, struct finding *found, nanos deadline)
{
	for (size_t done = 0; done < sizeof(*found);) {
		nanos left = deadline - host_monotonic();
		if (left <= 0 ||
		    poll(&(struct pollfd){ .fd = pipe, .events = POLLIN }, 1, (int)(left / MILLISECOND)) == 0)
			return "the unwinder took too long";
		ssize_t count = read(pipe, (char *)found + done, sizeof(*found) - done);
		if (count <= 0)
			return "the unwinder failed";
		done += (size_t)count;
	}
	return NULL;
}

static const char *follow_helper(struct survey *survey, int pipe)
{
	nanos deadline = host_monotonic() + THREAD_PATIENCE;
	while (!survey->is_over) {
		struct finding found;
		const char *trouble = receive(pipe, &found, deadline);
		if (trouble || !take(survey, &found))
			return trouble ?: "the unwinder failed";
		if (found.kind == FINDING_THREAD)
			deadline = host_monotonic() + THREAD_PATIENCE;
		if (!survey->is_over && (survey->bytes > TOTAL_BYTES_MAX || host_monotonic() > survey->deadline))
			give_up(survey, "they are too many or too deep");
	}
	return NULL;
}

static void run_helper(struct survey *survey, const struct state *state)
{
	int ends[2], session = debug_connect(state, COMMAND_INSPECT);
	must(pipe2(ends, O_CLOEXEC), "create a pipe");
	int pid = start_helper(session, ends[1], survey->last_id);
	close(session);
	close(ends[1]);
	survey->thread = NULL;
	const char *trouble = follow_helper(survey, ends[0]);
	kill(pid, SIGKILL);
	reap_child(pid);
	close(ends[0]);
	if (trouble && survey->thread)
		put_text(survey->thread, "incomplete", trouble);
	else if (trouble)
		give_up(survey, trouble);
}

static const char *text_in(struct json_object *object, const char *key)
{
	return json_object_get_string(json_object_object_get(object, key));
}

static void print_frame(size_t depth, struct json_object *frame)
{
	const char *function = text_in(frame, "function"), *file = text_in(frame, "file");
	const char *in_file = text_in(frame, "file_address");
	if (text_in(frame, "interrupted"))
		puts("  <signal>");
	printf("  #%-3zu %14s  %s", depth, text_in(frame, "address"), function ?: "?");
	if (function)
		printf("+%s", text_in(frame, "function_offset"));
	if (file)
		printf("  (%s%s%s)", file, in_file ? " " : "", in_file ?: "");
	puts(text_in(frame, "guessed") ? "  guessed" : "");
}

static void print_thread(struct json_object *thread)
{
	const char *call = text_in(thread, "call"), *incomplete = text_in(thread, "incomplete");
	struct json_object *frames = json_object_object_get(thread, "frames");
	printf("pid %s, tid %s, parent %s: %s, %s%s%s\n", text_in(thread, "pid"), text_in(thread, "tid"),
	       text_in(thread, "ppid"), text_in(thread, "name"), text_in(thread, "state"), call ? " in " : "",
	       call ?: "");
	for (size_t i = 0; i < json_object_array_length(frames); i++)
		print_frame(i, json_object_array_get_idx(frames, i));
	if (incomplete)
		printf("  ... %s\n", incomplete);
}

static int by_process(const void *a, const void *b)
{
	static const char *const keys[] = { "pid", "tid" };
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		int64_t left = json_object_get_int64(json_object_object_get(*(struct json_object *const *)a, keys[i]));
		int64_t right = json_object_get_int64(json_object_object_get(*(struct json_object *const *)b, keys[i]));
		if (left != right)
			return left < right ? -1 : 1;
	}
	return 0;
}

void debug_show_stacks(const struct state *state, bool as_json)
{
	struct survey survey = { json_object_new_array(), .deadline = host_monotonic() + TOTAL_PATIENCE };
	while (!survey.is_over)
		run_helper(&survey, state);
	size_t count = json_object_array_length(survey.threads);
	json_object_array_sort(survey.threads, by_process);
	if (as_json && (count || !survey.failure))
		puts(json_text(survey.threads, false));
	for (size_t i = 0; !as_json && i < count; i++) {
		fputs(i ? "\n" : "", stdout);
		print_thread(json_object_array_get_idx(survey.threads, i));
	}
	fflush(stdout);
	json_object_put(survey.threads);
	if (survey.failure)
		die("cannot show %sthe threads of %s: %s", count ? "all " : "", state->id, survey.failure);
}
