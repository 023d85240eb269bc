/* What one sandbox uses, as E2B gives it, and what the server has done, as Prometheus reads it. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>

#include "cli/reports.h"
#include "cli/serve/jobs.h"
#include "platform/base/host.h"

#define MEASURE_PATIENCE_MS 5000
#define STATUS_LIMIT 600
#define PERCENT 100.0

static uint64_t answers[STATUS_LIMIT], creations, creation_time;

void metrics_count_answer(unsigned status)
{
	__atomic_add_fetch(&answers[status % STATUS_LIMIT], 1, __ATOMIC_RELAXED);
}

void metrics_count_creation(nanos taken)
{
	__atomic_add_fetch(&creations, 1, __ATOMIC_RELAXED);
	__atomic_add_fetch(&creation_time, (uint64_t)taken, __ATOMIC_RELAXED);
}

static bool measure(const struct box *box, struct control_report *report)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
		return false;
	AUTO_CLOSE int keeper = driver_connect(box->id);
	AUTO_CLOSE int ours = ends[0];
	struct descriptors fds = descriptors_of(BOOT_FD_CONTROL, ends[1]);
	command_send(keeper, (struct control_command){ .kind = COMMAND_MEASURE }, &fds);
	descriptors_close(&fds);
	poll(&(struct pollfd){ .fd = ours, .events = POLLIN }, 1, MEASURE_PATIENCE_MS);
	return report_receive(ours, report) && report->kind == REPORT_USAGE;
}

/* Of all its processors, since the sample before. */
static double cpu_percent(struct box *box, uint64_t cpu_time, nanos now, int64_t cpus)
{
	LOCKED(&box->lock);
	double used = cpu_time > box->cpu_time ? (double)(cpu_time - box->cpu_time) : 0;
	double offered = (double)max(now - box->sampled, 1) * (double)max(cpus, 1);
	box->cpu_time = cpu_time;
	box->sampled = now;
	return PERCENT * (used < offered ? used / offered : 1);
}

static struct json_object *sample_of(struct box *box, const struct control_report *report, nanos now)
{
	AUTO_JSON *record = box_record(box);
	int64_t cpus = number_member(record, "cpuCount");
	struct json_object *sample = json_object_new_object();
	put_date(sample, "timestamp", now / SECOND, (uint32_t)(now % SECOND));
	put_number(sample, "timestampUnix", (uint64_t)(now / SECOND));
	put_number(sample, "cpuCount", (uint64_t)cpus);
	json_object_object_add(sample, "cpuUsedPct",
			       json_object_new_double(cpu_percent(box, report->usage.cpu_time, now, cpus)));
	put_number(sample, "memUsed", report->usage.memory);
	put_number(sample, "memTotal", report->usage.memory_limit);
	/* Host files are cached by the host. */
	put_number(sample, "memCache", 0);
	put_number(sample, "diskUsed", report->events.disk);
	put_number(sample, "diskTotal", report->events.disk_limit);
	return sample;
}

void api_usage(struct request *request)
{
	struct box *box = request->box;
	nanos now = wall_clock();
	uint64_t second = (uint64_t)(now / SECOND);
	/* The SDK rounds both to the nearest second, before it sends them. */
	bool is_wanted =
		query_number(request, "start", 0) <= second + 1 && query_number(request, "end", second) + 1 >= second;
	struct json_object *samples = json_object_new_array();
	struct control_report report;
	if (is_wanted && !READ_ONCE(box->is_paused)) {
		if (measure(box, &report))
			json_object_array_add(samples, sample_of(box, &report, now));
		else
			refuse(request, MHD_HTTP_GATEWAY_TIMEOUT, "the sandbox %s does not answer", box->id);
	}
	reply_json(request, MHD_HTTP_OK, samples);
}

static void introduce(FILE *out, const char *name, const char *type, const char *help)
{
	fprintf(out, "# HELP kordon_%s %s\n# TYPE kordon_%s %s\n", name, help, name, type);
}

static void write_gauges(FILE *out)
{
	struct box_list all = boxes_all();
	size_t paused = 0, commands = 0;
	for (size_t i = 0; i < all.count; i++) {
		paused += READ_ONCE(all.items[i]->is_paused);
		commands += jobs_count(all.items[i]);
	}
	introduce(out, "sandboxes", "gauge", "Sandboxes, by state.");
	fprintf(out, "kordon_sandboxes{state=\"running\"} %zu\n", all.count - paused);
	fprintf(out, "kordon_sandboxes{state=\"paused\"} %zu\n", paused);
	box_list_free(&all);
	introduce(out, "commands", "gauge", "Commands and ptys that are running.");
	fprintf(out, "kordon_commands %zu\n", commands);
	introduce(out, "snapshots", "gauge", "Stored snapshots.");
	fprintf(out, "kordon_snapshots %zu\n", snapshots_count());
}

void api_prometheus(struct request *request)
{
	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);
	if (!out)
		die("out of memory");
	write_gauges(out);
	introduce(out, "sandbox_creation_seconds", "summary", "Time taken to create sandboxes.");
	fprintf(out, "kordon_sandbox_creation_seconds_sum %f\n", (double)READ_ONCE(creation_time) / SECOND);
	fprintf(out, "kordon_sandbox_creation_seconds_count %" PRIu64 "\n", READ_ONCE(creations));
	introduce(out, "http_requests_total", "counter", "Requests that were answered, by status.");
	for (unsigned status = 0; status < STATUS_LIMIT; status++)
		if (READ_ONCE(answers[status]))
			fprintf(out, "kordon_http_requests_total{code=\"%u\"} %" PRIu64 "\n", status,
				READ_ONCE(answers[status]));
	if (fclose(out) != 0)
		die("out of memory");
	reply_with(request, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
		   MHD_create_response_from_buffer(length, text, MHD_RESPMEM_MUST_FREE));
}
