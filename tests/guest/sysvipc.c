/* System V message queues, semaphores and shared memory. Each test removes what it makes. */
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include "tests/guest/children.h"

#define PAGE 4096L
#define SEMOP(id, ...) \
	semop(id, (struct sembuf[]){ __VA_ARGS__ }, sizeof((struct sembuf[]){ __VA_ARGS__ }) / sizeof(struct sembuf))

struct letter {
	long type;
	char text[8];
};

static long receive_type(int id, long type, int flags)
{
	struct letter letter;
	return msgrcv(id, &letter, sizeof(letter.text), type, flags | IPC_NOWAIT) < 0 ? -1 : letter.type;
}

TEST(messages_are_picked_by_type)
{
	int id = OK(msgget(IPC_PRIVATE, 0600));
	for (long type = 4; type > 0; type--)
		OK(msgsnd(id, &(struct letter){ type, "text" }, 5, 0));
	CHECK_ERRNO(msgrcv(id, &(struct letter){ 0 }, 4, 0, 0), E2BIG);
	CHECK_EQ(receive_type(id, -2, 0), 1);
	CHECK_EQ(receive_type(id, 4, MSG_EXCEPT), 3);
	CHECK_ERRNO(receive_type(id, 3, 0), ENOMSG);
	CHECK_EQ(receive_type(id, 0, 0), 4);
	struct msqid_ds status;
	OK(msgctl(id, IPC_STAT, &status));
	CHECK_EQ(status.msg_qnum, 1);
	CHECK_EQ(status.msg_lrpid, getpid());
	OK(msgctl(id, IPC_RMID, NULL));
	CHECK_ERRNO(receive_type(id, 0, 0), EINVAL);
}

TEST(a_sender_waits_for_room_until_the_queue_is_removed)
{
	int id = OK(msgget(IPC_PRIVATE, 0600));
	struct msqid_ds status;
	OK(msgctl(id, IPC_STAT, &status));
	status.msg_qbytes = 8;
	OK(msgctl(id, IPC_SET, &status));
	const struct letter letter = { 1, "1234567" };
	OK(msgsnd(id, &letter, 8, 0));
	CHECK_ERRNO(msgsnd(id, &letter, 1, IPC_NOWAIT), EAGAIN);
	pid_t child = SPAWN(CHECK_ERRNO(msgsnd(id, &letter, 1, 0), EIDRM));
	wait_until_sleeping(child);
	OK(msgctl(id, IPC_RMID, NULL));
	CHECK_EQ(wait_for(child), 0);
}

TEST(semaphore_operations_happen_together_or_not_at_all)
{
	int id = OK(semget(IPC_PRIVATE, 2, 0600));
	CHECK_ERRNO(SEMOP(id, { 0, 1, 0 }, { 1, -1, IPC_NOWAIT }), EAGAIN);
	CHECK_ERRNO(SEMOP(id, { 0, 32767, 0 }, { 0, 1, 0 }), ERANGE);
	CHECK_ERRNO(SEMOP(id, { 0, 1, 0 }, { 2, 1, 0 }), EFBIG);
	CHECK_ERRNO(semtimedop(id, &(struct sembuf){ 0, -1, 0 }, 1, &(struct timespec){ 0, 1000 }), EAGAIN);
	CHECK_EQ(semctl(id, 0, GETVAL), 0);
	OK(semctl(id, 0, IPC_RMID));
}

TEST(a_sleeper_sees_a_zero_that_does_not_last)
{
	int id = OK(semget(IPC_PRIVATE, 1, 0600));
	OK(semctl(id, 0, SETVAL, 1));
	pid_t child = SPAWN(OK(SEMOP(id, { 0, 0, 0 })));
	wait_until_sleeping(child);
	CHECK_EQ(semctl(id, 0, GETZCNT), 1);
	OK(SEMOP(id, { 0, -1, 0 }));
	OK(SEMOP(id, { 0, 1, 0 }));
	CHECK_EQ(wait_for(child), 0);
	OK(semctl(id, 0, IPC_RMID));
}

static void *raise_with_undo(void *id)
{
	OK(SEMOP(*(int *)id, { 0, 3, SEM_UNDO }));
	return NULL;
}

TEST(operations_are_undone_when_the_last_thread_exits)
{
	int id = OK(semget(IPC_PRIVATE, 1, 0600));
	IN_CHILD(pthread_join(start_thread(raise_with_undo, &id), NULL); OK(SEMOP(id, { 0, 1, 0 }));
		 CHECK_EQ(semctl(id, 0, GETVAL), 4));
	CHECK_EQ(semctl(id, 0, GETVAL), 1);
	OK(semctl(id, 0, IPC_RMID));
}

TEST(another_user_gets_only_what_the_mode_grants)
{
	require_root();
	int id = OK(semget(IPC_PRIVATE, 1, 0604));
	IN_CHILD(become_ordinary_user(); CHECK_EQ(semctl(id, 0, GETVAL), 0);
		 CHECK_ERRNO(SEMOP(id, { 0, 1, 0 }), EACCES); CHECK_ERRNO(semctl(id, 0, IPC_RMID), EPERM));
	OK(semctl(id, 0, IPC_RMID));
}

static long attachments(int id)
{
	struct shmid_ds status;
	return shmctl(id, IPC_STAT, &status) < 0 ? -1 : (long)status.shm_nattch;
}

TEST(a_removed_segment_lasts_until_its_last_attachment)
{
	int id = OK(shmget(IPC_PRIVATE, 3 * PAGE, 0600));
	char *bytes = OK(shmat(id, NULL, 0)), *view = OK(shmat(id, NULL, SHM_RDONLY));
	OK(shmctl(id, IPC_RMID, NULL));
	IN_CHILD(CHECK_EQ(attachments(id), 4); bytes[PAGE] = 'x');
	CHECK_EQ(view[PAGE], 'x');
	CHECK_EQ(attachments(id), 2);
	CHECK_ERRNO(mprotect(view, PAGE, PROT_WRITE), EACCES);
	CHECK_ERRNO(shmat(id, view, 0), EINVAL);
	CHECK_ERRNO(shmdt(view + PAGE), EINVAL);
	OK(shmdt(view));
	OK(munmap(bytes + PAGE, PAGE));
	OK(shmdt(bytes));
	CHECK_ERRNO(attachments(id), EINVAL);
}
