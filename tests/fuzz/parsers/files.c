/* Targets for both ends of the file service. The client is included, to give it a socket with the replies ready. */
#include "sentry/files/files.h"

#include "cli/files/client.c" /* NOLINT(bugprone-suspicious-include) */
#include "tests/fuzz/parsers/fuzz.h"

#define MOST_REPLIES 32

static void seed_request(uint32_t operation, const char *path, const char *data)
{
	const struct files_request request = { operation, .mode = ACCESSPERMS, .length = 2 };
	seed_put(&(uint16_t){ (uint16_t)(sizeof(request) + strlen(path) + strlen(data) + 2) }, sizeof(uint16_t));
	seed_put(&request, sizeof(request));
	seed_put(path, strlen(path) + 1);
	seed_put(data, strlen(data) + 1);
}

static void seed_file_requests(void)
{
	seed_request(FILES_MAKE_FOLDER, "a", "");
	seed_request(FILES_CREATE, "a/f", "");
	seed_request(FILES_WRITE, "", "text");
	seed_request(FILES_CLOSE, "", "");
	seed_request(FILES_SYMLINK, "l", "a/f");
	seed_request(FILES_STAT, "l", "");
	seed_request(FILES_OPEN, "l", "");
	seed_request(FILES_READ, "", "");
	seed_request(FILES_SET_MODE, "l", "");
	seed_request(FILES_SET_TIME, "l", "");
	seed_request(FILES_MOVE, "a", "b");
	seed_request(FILES_OPEN, "/", "");
	seed_request(FILES_LIST, "", "");
	seed_request(FILES_REMOVE, "b/f", "");
	seed_end();
}

static void fuzz_file_requests(struct cursor input)
{
	static struct files_session session;
	session.fs = guest_tree_new();
	while (next_piece(&input, &session.data) &&
	       cursor_read(&session.data, &session.request, sizeof(session.request)) &&
	       cursor_string(&session.data, &session.path)) {
		session.reply_length = 0;
		ASSERT(files_perform(&session) < 0 || session.reply_length <= FILES_DATA_MAX);
	}
	file_unref(TAKE(session.file));
	fs_context_unref(session.fs);
}
FUZZ_TARGET(file_requests)

static void call_stat(struct files *files)
{
	struct files_info info;
	char target[PATH_MAX];
	ASSERT(files_stat(files, "a", 0, &info, target) < 0 || strlen(target) < PATH_MAX);
}

static void call_read(struct files *files)
{
	struct cursor bytes;
	ASSERT(files_open(files, "a", NULL) < 0 || files_read(files, 0, 2, &bytes) <= 2);
}

static void call_list(struct files *files)
{
	struct files_listing listing;
	if (files_list(files, "a", &listing) < 0)
		return;
	for (size_t i = 0; i < listing.count; i++)
		ASSERT(is_plain_name(listing.entries[i].name));
	files_listing_free(&listing);
}

static void call_remove(struct files *files)
{
	ASSERT(files_remove(files, "a", FILES_RECURSIVE) <= 0);
}

static void call_watch(struct files *files)
{
	struct files_event event;
	if (files_watch_start(files, "a", 0) == 0)
		while (files_next_event(files, 0, &event) == 0)
			ASSERT(event.path[0] != '/' && !starts_with(event.path, "../") && !strstr(event.path, "/../"));
}

static void (*const calls[])(struct files *files) = { call_stat, call_read, call_list, call_remove, call_watch };

/* The first byte picks the call. */
static void seed_file_replies(void)
{
	static const struct files_reply plain = { .info.mode = S_IFREG }, full = { ENOTEMPTY };
	static const struct {
		struct files_reply head;
		struct files_info info;
		char name[8];
	} entry = { .name = "a..name" };
	for (size_t call = 0; call < ARRAY_SIZE(calls); call++) {
		seed_put(&call, 1);
		if (calls[call] == call_remove)
			seed_piece(&full, sizeof(full));
		seed_piece(&plain, sizeof(plain));
		seed_piece(&entry, sizeof(entry));
		for (int i = 0; i < 4; i++)
			seed_piece(&plain, sizeof(plain));
		seed_end();
	}
}

static void fuzz_file_replies(struct cursor input)
{
	int ends[2];
	struct cursor piece;
	size_t call = take_byte(&input) % ARRAY_SIZE(calls);
	ASSERT(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
	for (int i = 0; i < MOST_REPLIES && next_piece(&input, &piece); i++)
		send(ends[1], piece.pos, piece.left, MSG_DONTWAIT);
	shutdown(ends[1], SHUT_WR);
	struct files *files = calloc(1, sizeof(*files));
	files->socket = ends[0];
	calls[call](files);
	files_disconnect(files);
}
FUZZ_TARGET(file_replies)
