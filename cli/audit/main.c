/* kordon-audit, which `kordon audit` runs. It is a program of its own because it needs OpenSSL. */
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/pem.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/audit/reader.h"
#include "cli/globals.h"

#define PRIVATE_KEY_MODE 0600
#define PUBLIC_KEY_MODE 0644

static const char usage[] = "Usage: kordon audit show FILE\n"
			    "       kordon audit verify [--key KEY] [--head HASH] FILE\n"
			    "       kordon audit keygen KEY\n\n"
			    "Shows the log that --audit wrote as a timeline, or proves it whole: the status is 1 if\n"
			    "it is not. keygen writes a key for --audit-key, and its public half to KEY.pub.\n";

static const char *key_file, *head;

static const struct flag flags[] = {
	{ "key", 0, FLAG_VALUE, "KEY", "the public key that must have signed every run", .value = &key_file },
	{ "head", 0, FLAG_VALUE, "HASH", "the last hash of an earlier verification, which must still be there",
	  .value = &head },
	{ 0 },
};

static struct verifier read_log(const char *name, void (*each)(const struct log_reader *reader))
{
	static char key[KEY_DIGITS + 1];
	struct verifier verifier = { .expected = { key_file ? key : NULL, head } };
	if (key_file) {
		int fd = open(key_file, O_RDONLY | O_CLOEXEC);
		if (fd < 0)
			die("cannot open --key %s: %m", key_file);
		key_to_hex(key_read(fd, key_file, false), key);
	}
	struct log_reader reader = { .name = name };
	while ((each || !verifier.fault) && reader_next(&reader)) {
		verify_line(&verifier, &reader);
		if (each)
			each(&reader);
	}
	verify_end(&verifier, &reader);
	return verifier;
}

static int show(const char *name)
{
	struct verifier verifier = read_log(name, show_line);
	fflush(stdout);
	if (verifier.fault)
		say("%s", verifier.fault);
	return EXIT_SUCCESS;
}

static int verify(const char *name)
{
	struct verifier verifier = read_log(name, NULL);
	if (verifier.fault) {
		say("%s", verifier.fault);
		return EXIT_NOT_WHOLE;
	}
	const char *signing = key_file		     ? "signed with that key"
			      : verifier.signed_runs ? "signed, but only --key checks by whom"
						     : "not signed";
	printf("ok: %" PRIu64 " records of %" PRIu64 " run%s, %s\nhead: %s\n", verifier.last.seq, verifier.runs,
	       verifier.runs == 1 ? "" : "s", signing, verifier.last.hash);
	return EXIT_SUCCESS;
}

static FILE *create(const char *name, mode_t mode)
{
	int fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	return fd < 0 ? NULL : fdopen(fd, "w");
}

static int keygen(const char *name)
{
	const char *public_name = format_string("%s.pub", name);
	EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
	if (!key)
		die("cannot make an Ed25519 key; check OpenSSL's configuration");
	FILE *private = create(name, PRIVATE_KEY_MODE), *public = private ? create(public_name, PUBLIC_KEY_MODE) : NULL;
	if (public && PEM_write_PrivateKey(private, key, NULL, NULL, 0, NULL, NULL) && PEM_write_PUBKEY(public, key) &&
	    fclose(private) == 0 && fclose(public) == 0)
		return EXIT_SUCCESS;
	int error = errno;
	if (private)
		unlink(name);
	if (public)
		unlink(public_name);
	die("cannot create %s: %s; choose another name", private && !public ? public_name : name, strerror(error));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int (*run)(const char *file);
	} actions[] = { { "show", show }, { "verify", verify }, { "keygen", keygen } };

	/* Flags may stand before, between and after the two words. */
	struct strings words = { 0 };
	for (char **rest = argv + (argc > 0); *(rest = command_flags(rest, "kordon audit", flags, usage)); rest++)
		strings_add(&words, *rest);
	for (size_t i = 0; words.count == 2 && i < ARRAY_SIZE(actions); i++) {
		if (strcmp(words.items[0], actions[i].name) != 0)
			continue;
		int status = actions[i].run(words.items[1]);
		if (fflush(stdout) != 0 || ferror(stdout))
			die("cannot write the output: %m");
		return status;
	}
	die("write kordon audit show FILE, kordon audit verify FILE or kordon audit keygen KEY");
}
