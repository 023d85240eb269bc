/* Receives a session's requests and sends its replies. */
#include "platform/base/alloc.h"
#include "platform/base/host.h"
#include "platform/base/lock.h"
#include "platform/base/worker.h"
#include "sentry/files/files.h"

#define CAP(name) ((uint64_t)1 << CAP_##name)
#define FILE_CAPABILITIES (CAP(DAC_OVERRIDE) | CAP(DAC_READ_SEARCH) | CAP(FOWNER) | CAP(FSETID))

bool files_reply(struct files_session *session, int result)
{
	size_t length = sizeof(session->reply.head) + (result < 0 ? 0 : session->reply_length);
	session->reply.head.error = (uint32_t)-min(result, 0);
	int64_t sent;
	do
		sent = UNLOCKED(host_write(session->socket, &session->reply, length));
	while (sent == -EINTR);
	session->reply.head = (struct files_reply){ 0 };
	session->reply_length = 0;
	return sent >= 0;
}

static bool receive(struct files_session *session)
{
	int64_t length;
	do
		length = UNLOCKED(host_read(session->socket, session->packet, sizeof(session->packet)));
	while (length == -EINTR);
	session->data = (struct cursor){ session->packet, (size_t)max(length, (int64_t)0) };
	return cursor_read(&session->data, &session->request, sizeof(session->request)) &&
	       cursor_string(&session->data, &session->path);
}

static int greet(struct files_session *session)
{
	struct files_identity who;
	if (session->request.operation != FILES_HELLO || !cursor_read(&session->data, &who, sizeof(who)))
		return -EPROTO;
	/* The reply's buffer is aligned for them. */
	size_t size = min(session->data.left, sizeof(session->reply.data));
	const uint32_t *groups = memcpy(session->reply.data, session->data.pos, size);
	struct cred *cred = cred_new(NULL, groups, (uint32_t)(size / sizeof(*groups)));
	if (!cred)
		return -ENOMEM;
	cred->uid = cred->euid = cred->suid = cred->fsuid = who.uid;
	cred->gid = cred->egid = cred->sgid = cred->fsgid = who.gid;
	cred->effective = cred->permitted = who.is_privileged ? FILE_CAPABILITIES : 0;
	session->caller.cred = cred;
	session->fs->umask = who.umask & ACCESSPERMS;

	/* Absolute paths still work if the guest has removed its working folder. */
	AUTO_PATH folder = { 0 };
	if (vfs_lookup(session->fs, NULL, session->path, FILES_LOOKUP | LOOKUP_FOLLOW | LOOKUP_DIRECTORY, &folder) == 0)
		path_set(&session->fs->cwd, &folder);
	return 0;
}

static void session_free(struct files_session *session)
{
	file_unref(session->file);
	fs_context_unref(session->fs);
	cred_unref(session->caller.cred);
	kfree(session);
}

static void converse(struct files_session *session)
{
	int result = receive(session) ? greet(session) : -EPROTO;
	if (!files_reply(session, result) || result < 0)
		return;
	while (receive(session)) {
		if (session->request.operation == FILES_WATCH) {
			files_watch(session);
			return;
		}
		if (!files_reply(session, files_perform(session)))
			return;
	}
}

static void run(void *argument)
{
	struct files_session *session = argument;
	struct caller *before = current;
	current = &session->caller;
	converse(session);
	file_unref(TAKE(session->file));
	current = before;
	host_close(session->socket);
	session_free(session);
}

void files_serve(const struct fs_context *fs, int socket)
{
	struct files_session *session = kalloc(sizeof(*session));
	if (session) {
		session->socket = socket;
		session->fs = fs_context_copy(fs);
		if (session->fs && worker_start(run, session) == 0)
			return;
		session_free(session);
	}
	/* The socket is new, so this does not block. */
	host_write(socket, &(struct files_reply){ .error = ENOMEM }, sizeof(struct files_reply));
	host_close(socket);
}
