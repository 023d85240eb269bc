/* The rules for images that need no registry: names, places that may be dialled, and the configuration. */
#include "cli/image/config.h"
#include "cli/image/store.h"
#include "tests/unit/unit.h"

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

UNIT_TEST(short_names_are_completed_as_docker_does)
{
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
	struct image image = configured("{\"config\": {\"Env\": [\"TOKEN\", \"=x\", \"A=\"]}}");
	ck_assert_uint_eq(image.environment.count, 1);
	ck_assert_str_eq(image.environment.items[0], "A=");
}

UNIT_TEST(the_root_is_the_working_folder_only_of_the_images_own_command)
{
	struct image image =
		configured("{\"config\": {\"WorkingDir\": \"/\", \"Entrypoint\": [\"\"], \"Cmd\": [\"a\"]}}");
	ck_assert_uint_eq(image.command.count, 1);
	ck_assert_pstr_eq(image_workdir(&image, true), "/");
	ck_assert_pstr_eq(image_workdir(&image, false), NULL);
}
