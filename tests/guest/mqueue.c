/* POSIX message queues. */
#include <fcntl.h>
#include <mqueue.h>
#include <poll.h>
#include <signal.h>

#include "tests/guest/children.h"

#define MESSAGE_SIZE 16

static mqd_t open_nameless_queue(int flags)
{
	char name[32];
	snprintf(name, sizeof(name), "/guest-tests-%d", getpid());
	struct mq_attr attr = { .mq_maxmsg = 3, .mq_msgsize = MESSAGE_SIZE };
	mqd_t queue = OK(mq_open(name, O_RDWR | O_CREAT | O_EXCL | flags, 0600, &attr));
	CHECK_ERRNO(mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, &attr), EEXIST);
	OK(mq_unlink(name));
	CHECK_ERRNO(mq_open(name, O_RDWR), ENOENT);
	return queue;
}

static char receive(mqd_t queue)
{
	char bytes[MESSAGE_SIZE];
	CHECK_EQ(mq_receive(queue, bytes, sizeof(bytes), NULL), 1);
	return bytes[0];
}

TEST(messages_come_by_priority_and_then_by_age)
{
	mqd_t queue = open_nameless_queue(O_NONBLOCK);
	OK(mq_send(queue, "a", 1, 1));
	OK(mq_send(queue, "b", 1, 7));
	OK(mq_send(queue, "c", 1, 1));
	CHECK_ERRNO(mq_send(queue, "d", 1, 1), EAGAIN);
	struct pollfd entry = { .fd = queue, .events = POLLIN | POLLOUT };
	OK(poll(&entry, 1, 0));
	CHECK_EQ(entry.revents, POLLIN);
	CHECK_ERRNO(mq_receive(queue, &(char){ 0 }, 1, NULL), EMSGSIZE);
	for (const char *expected = "bac"; *expected; expected++)
		CHECK_EQ(receive(queue), *expected);
}

TEST(a_receiver_waits_for_a_message_or_its_deadline)
{
	mqd_t queue = open_nameless_queue(0);
	char bytes[MESSAGE_SIZE];
	CHECK_ERRNO(mq_timedreceive(queue, bytes, sizeof(bytes), NULL, &(struct timespec){ 1, 0 }), ETIMEDOUT);
	pid_t child = SPAWN(CHECK_EQ(receive(queue), 'a'));
	wait_until_sleeping(child);
	OK(mq_send(queue, "a", 1, 0));
	CHECK_EQ(wait_for(child), 0);
}

static void open_the_gate(union sigval gate)
{
	gate_open(*(struct gate *)gate.sival_ptr);
}

TEST(a_listener_that_has_been_reaped_is_passed_over)
{
	mqd_t queue = open_nameless_queue(O_RDWR);
	pid_t child = OK(fork());
	if (child == 0)
		_exit(mq_notify(queue, &(struct sigevent){ .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 }));
	CHECK_EQ(wait_for(child), 0);
	OK(mq_send(queue, "a", 1, 0));
	CHECK_EQ(receive(queue), 'a');
}

TEST(the_one_listener_hears_of_the_first_message)
{
	mqd_t queue = open_nameless_queue(0);
	struct gate gate = gate_new();
	struct sigevent event = { .sigev_notify = SIGEV_THREAD,
				  .sigev_notify_function = open_the_gate,
				  .sigev_value.sival_ptr = &gate };
	OK(mq_notify(queue, &event));
	CHECK_ERRNO(mq_notify(queue, &(struct sigevent){ .sigev_notify = SIGEV_NONE }), EBUSY);
	OK(mq_send(queue, "a", 1, 0));
	gate_wait(gate);
	receive(queue);
	CHECK_EQ(wait_for(SPAWN(OK(mq_notify(
			 queue, &(struct sigevent){ .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 }));
				mq_send(queue, "a", 1, 0))),
		 128 + SIGUSR1);
}
