/* Ends connections whose requests do not arrive in time. All waits are equally long, so the list is in order. */
#include <poll.h>
#include <sys/socket.h>

#include "cli/serve/request.h"
#include "platform/base/host.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list waiting;

void patience_start(struct patience *patience, bool is_owed_answer)
{
	LOCKED(&lock);
	list_remove(&patience->node);
	patience->deadline = host_monotonic() + serving.patience;
	patience->is_owed_answer = is_owed_answer;
	list_append(&waiting, &patience->node);
}

void patience_stop(struct patience *patience)
{
	LOCKED(&lock);
	list_remove(&patience->node);
}

/* Returns when to look again. */
static nanos end_overdue(void)
{
	static const char answer[] = "HTTP/1.1 408 Request Timeout\r\nConnection: close\r\n"
				     "Content-Type: application/json\r\nContent-Length: 59\r\n\r\n"
				     "{\"code\":408,\"message\":\"the request did not arrive in time\"}";
	LOCKED(&lock);
	nanos now = host_monotonic();
	list_for_each(&waiting, struct patience, patience, node) {
		if (patience->deadline > now)
			return patience->deadline;
		if (patience->is_owed_answer)
			send(patience->socket, answer, strlen(answer), MSG_DONTWAIT | MSG_NOSIGNAL);
		shutdown(patience->socket, SHUT_RDWR);
		list_remove(&patience->node);
	}
	return now + serving.patience;
}

static void *watch(UNUSED void *nothing)
{
	for (;;)
		poll(NULL, 0, ms_until(end_overdue()));
	return NULL;
}

void patience_init(void)
{
	if (!thread_start(watch, NULL))
		die("cannot start a thread");
}
