/* Keeps the key and the stamps. */
#include "cli/snapshot/ledger.h"

#include <inttypes.h>
#include <sha2.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "cli/oci/files.h"
#include "cli/oci/state.h"
#include "cli/paths.h"
#include "platform/base/host.h"

#define KEY_FILE "key"
#define KEY_BYTES 32
/* A stamp's place is named by this many digits of its manifest's digest. */
#define PLACE_DIGITS 2

const char *digest_of(const void *bytes, size_t length)
{
	return SHA256Data(bytes, length, resize_array(NULL, DIGEST_DIGITS + 1, 1));
}

/* -1 if there is none of this user's own. */
static int open_ledger(bool creates)
{
	const char *home = state_home(), *path = home ? path_from(home, "snapshots") : NULL;
	struct stat status;
	if (!path || (creates && !make_folders(path, STATE_FOLDER_MODE)))
		return -1;
	int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == geteuid())
		return fd;
	host_close(fd);
	return -1;
}

/* Of two processes that make one at once, the first to link it wins. */
static void create_key(int ledger)
{
	uint8_t key[KEY_BYTES];
	const char *draft = format_string(KEY_FILE ".%d.new", getpid());
	AUTO_CLOSE int fd = openat(ledger, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, STATE_FILE_MODE);
	if (getrandom(key, sizeof(key), 0) == sizeof(key) && write_all(fd, key, sizeof(key)) && fsync(fd) == 0)
		host_call(linkat, ledger, draft, ledger, KEY_FILE, 0);
	unlinkat(ledger, draft, 0);
}

/* All that is hashed has one length, so the key in front of the digest makes a sound MAC. */
const char *ledger_seal(const char *digest, bool creates)
{
	AUTO_CLOSE int ledger = open_ledger(creates);
	if (ledger < 0)
		return NULL;
	if (creates && faccessat(ledger, KEY_FILE, F_OK, 0) < 0)
		create_key(ledger);
	size_t length = 0;
	char *key = read_file(ledger, KEY_FILE, &length), keyed[KEY_BYTES + DIGEST_DIGITS];
	if (length == KEY_BYTES)
		memcpy(mempcpy(keyed, key, KEY_BYTES), digest, DIGEST_DIGITS);
	free(key);
	return length == KEY_BYTES ? digest_of(keyed, sizeof(keyed)) : NULL;
}

const char *ledger_stamp(const char *digest, const int files[SNAPSHOT_PARTS])
{
	const char *stamp = digest;
	for (int part = 0; part < SNAPSHOT_PARTS; part++) {
		struct stat file;
		must(fstat(files[part], &file), "look at a snapshot");
		stamp = format_string("%s %" PRIu64 ":%" PRIu64 ":%" PRId64 ":%" PRId64 ".%ld:%" PRId64 ".%ld", stamp,
				      file.st_dev, file.st_ino, file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec,
				      file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
	}
	return stamp;
}

static const char *place_of(const char *stamp)
{
	return format_string("checked-%.*s", PLACE_DIGITS, stamp);
}

bool ledger_has(const char *stamp)
{
	AUTO_CLOSE int ledger = open_ledger(false);
	char *known = ledger < 0 ? NULL : read_file(ledger, place_of(stamp), NULL);
	bool has = known && strcmp(known, stamp) == 0;
	free(known);
	return has;
}

void ledger_add(const char *stamp)
{
	AUTO_CLOSE int ledger = open_ledger(true);
	if (ledger >= 0)
		replace_file(ledger, place_of(stamp), stamp, strlen(stamp), STATE_FILE_MODE);
}
