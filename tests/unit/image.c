/* The rules for images that need no registry: names, places that may be dialled, the configuration, pins and walls. */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/image/config.h"
#include "cli/image/folders.h"
#include "cli/image/helper/helper.h"
#include "cli/image/prune.h"
#include "cli/launch.h"
#include "cli/oci/files.h"
#include "cli/paths.h"
#include "platform/base/host.h"
#include "sentry/boot/landlock.h"
#include "tests/unit/unit.h"

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

UNIT_TEST(short_names_are_completed_as_docker_does)
{
	allow_leaks();
	static const char *const names[][2] = {
		{ "debian", "docker.io/library/debian:latest" },
		{ "python:3.12-slim", "docker.io/library/python:3.12-slim" },
		{ "someone/a__b--c.d", "docker.io/someone/a__b--c.d:latest" },
		{ "index.docker.io/debian", "docker.io/library/debian:latest" },
		{ "localhost", "docker.io/library/localhost:latest" },
		{ "localhost:5000", "docker.io/library/localhost:5000" },
		{ "localhost/app", "localhost/app:latest" },
		{ "host:5000/app", "host:5000/app:latest" },
		{ "[::1]:5000/a/b:V_1", "[::1]:5000/a/b:V_1" },
		{ "registry.example/app:1@" DIGEST, "registry.example/app@" DIGEST },
	};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct image_ref ref;
		ck_assert_pstr_eq(ref_parse_name(names[i][0], &ref), NULL);
		ck_assert_str_eq(ref.name, names[i][1]);
	}
}

UNIT_TEST(names_that_could_bend_a_url_are_refused)
{
	allow_leaks();
	static const char *const names[] = {
		"",
		"App",
		"a:",
		"a//b",
		"a/",
		"a.b/../c",
		"a___b",
		"a-",
		"a b",
		"a?b",
		"a:b/c",
		"a:.b",
		"a:b:c",
		"a@sha256:12",
		"a@md5:12",
		"me@host.example/a",
		"host.example#/a",
		"host.example:70000/a",
		"[::1/a",
		"http://a/b",
	};
	struct image_ref ref;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		ck_assert_msg(ref_parse_name(names[i], &ref), "'%s' was taken", names[i]);
}

UNIT_TEST(plain_http_goes_only_from_loopback_to_loopback)
{
	ck_assert(is_fit_place("https", "registry.example", false));
	ck_assert(is_fit_place("http", "127.1.2.3", true));
	ck_assert(is_fit_place("http", "localhost", true));
	ck_assert(is_fit_place("http", "[::1]", true));
	ck_assert(!is_fit_place("http", "registry.example", true));
	ck_assert(!is_fit_place("http", "127.0.0.1.example", true));
	ck_assert(!is_fit_place("http", "127.0.0.1", false));
	ck_assert(!is_fit_place("https", "localhost", false));
	ck_assert(!is_fit_place("ftp", "localhost", true));
}

static struct image configured(const char *text)
{
	return image_from_config(field_parse(text, strlen(text), "config"));
}

UNIT_TEST(an_image_cannot_ask_for_the_callers_variables)
{
	allow_leaks();
	struct image image = configured("{\"config\": {\"Env\": [\"TOKEN\", \"=x\", \"A=\"]}}");
	ck_assert_uint_eq(image.environment.count, 1);
	ck_assert_str_eq(image.environment.items[0], "A=");
}

UNIT_TEST(the_root_is_the_working_folder_only_of_the_images_own_command)
{
	allow_leaks();
	struct image image =
		configured("{\"config\": {\"WorkingDir\": \"/\", \"Entrypoint\": [\"\"], \"Cmd\": [\"a\"]}}");
	ck_assert_uint_eq(image.command.count, 1);
	ck_assert_pstr_eq(image_workdir(&image, true), "/");
	ck_assert_pstr_eq(image_workdir(&image, false), NULL);
}

UNIT_TEST(a_pin_keeps_an_image_until_its_holder_is_deleted)
{
	allow_leaks();
	char data[] = "/tmp/kordon-test-XXXXXX";
	ck_assert(mkdtemp(data) && setenv("XDG_DATA_HOME", data, true) == 0);
	struct store store = store_open();
	const char *root = format_string("%s/%s/" IMAGE_ROOT, store.path, store_image_folder(DIGEST));
	const char *holder = path_from(data, "snapshot");
	ck_assert(make_folders(root, S_IRWXU) && make_folders(holder, S_IRWXU));
	int pid = fork();
	if (pid == 0) {
		image_pin(data, holder);
		image_pin(root, holder);
		_exit(EXIT_SUCCESS);
	}
	ck_assert_int_eq(reap_child(pid), 0);

	prune_leftovers(&store);
	ck_assert_uint_eq(prune_image(&store, DIGEST).holders.count, 1);
	ck_assert_uint_eq(store_ids(&store).count, 1);
	ck_assert_int_eq(rmdir(holder), 0);
	prune_image(&store, DIGEST);
	ck_assert_uint_eq(store_ids(&store).count, 0);
	ck_assert(remove_tree(AT_FDCWD, data));
}

enum {
	WRITES_DRAFT = 1 << 0,
	WRITES_BLOBS = 1 << 1,
	WRITES_ELSEWHERE = 1 << 2,
	READS_ELSEWHERE = 1 << 3,
	CHANGES_MODES = 1 << 4,
	HAS_NETWORK = 1 << 5,
	HAS_UNIX_SOCKETS = 1 << 6,
	LEFT_TO_LANDLOCK = WRITES_BLOBS | WRITES_ELSEWHERE | READS_ELSEWHERE,
};

static int if_works(int result, int ability)
{
	return result >= 0 ? ability : 0;
}

static int make_file(const char *name)
{
	return open(name, O_WRONLY | O_CREAT, S_IRUSR);
}

static int abilities(void)
{
	return if_works(make_file("new"), WRITES_DRAFT) | if_works(make_file("../blobs/new"), WRITES_BLOBS) |
	       if_works(make_file("../new"), WRITES_ELSEWHERE) | if_works(open("..", O_RDONLY), READS_ELSEWHERE) |
	       if_works(chmod("..", S_IRWXU), CHANGES_MODES) | if_works(socket(AF_INET, SOCK_DGRAM, 0), HAS_NETWORK) |
	       if_works(socket(AF_UNIX, SOCK_STREAM, 0), HAS_UNIX_SOCKETS);
}

static void expect_abilities(void (*confine)(const struct job *job), int expected)
{
	char store[] = "/tmp/kordon-test-XXXXXX";
	ck_assert(mkdtemp(store) && mkdir(path_from(store, "blobs"), S_IRWXU) == 0);
	ck_assert(mkdir(path_from(store, "draft"), S_IRWXU) == 0 && chdir(path_from(store, "draft")) == 0);
	int pid = fork();
	if (pid == 0) {
		confine(&(struct job){ .store.path = store });
		host_call(exit_group, abilities()); /* before _exit(), ASan would make calls that the filter refuses */
	}
	int status = reap_child(pid);
	ck_assert(remove_tree(AT_FDCWD, store) && WIFEXITED(status));
	ck_assert_int_eq(WEXITSTATUS(status), expected | (landlock_abi() < LANDLOCK_ABI_REFER ? LEFT_TO_LANDLOCK : 0));
}

UNIT_TEST(each_step_of_the_helper_has_only_what_it_needs)
{
	allow_leaks();
	expect_abilities(confine_for_fetch, WRITES_DRAFT | WRITES_BLOBS | HAS_NETWORK);
	expect_abilities(confine_for_unpack, WRITES_DRAFT);
}
