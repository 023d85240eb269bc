/* Targets for an image's layers, manifests and configuration. The reader of tars is included, to give each input the
 * same allowance, and this file stands in for what the program's main() provides. */
#include "cli/image/helper/tar.c" /* NOLINT(bugprone-suspicious-include) */

#include <fcntl.h>
#include <tar.h>

#include "cli/image/config.h"
#include "cli/image/helper/layer.h"
#include "cli/image/helper/local.h"
#include "tests/fuzz/parsers/fuzz.h"

#define ALLOWANCE (4 * MIB)
#define DIGEST "sha256:0000000000000000000000000000000000000000000000000000000000000000"

void report_progress(UNUSED uint64_t done)
{
}

void die_writing(const char *what)
{
	die("cannot write %s: %m", what);
}

/* Chance would seldom keep a tar's checksums right, so an input is a list of entries: each a type and a piece, which is
 * a terminated name and then a target or the contents. */
static void seed_member(char type, const char *name, const char *rest)
{
	char *piece = format_string("%s %s", name, rest);
	piece[strlen(name)] = '\0';
	seed_put(&type, 1);
	seed_piece(piece, strlen(name) + 1 + strlen(rest));
}

/* It ends one layer and starts the next. */
#define NEXT_LAYER '+'

static void seed_layers(void)
{
	seed_member(DIRTYPE, "./a/", "");
	seed_member(REGTYPE, "a/b/file", "text");
	seed_member(LNKTYPE, "hard", "a/b/file");
	seed_member(FIFOTYPE, "fifo", "");
	seed_member(CHRTYPE, "null", "");
	seed_member(NEXT_LAYER, "", "");
	seed_member(REGTYPE, "a/.wh..wh..opq", "");
	seed_member(REGTYPE, ".wh.hard", "");
	seed_member(REGTYPE, "a", "");
	seed_end();
	static const char *const ways_out[] = { "/outside", "../outside", "a/../../outside" };
	for (size_t i = 0; i < ARRAY_SIZE(ways_out); i++) {
		seed_member(SYMTYPE, "link", ways_out[i]);
		seed_member(REGTYPE, "link/file", "text");
		seed_member(LNKTYPE, "hard", "link/file");
		seed_member(NEXT_LAYER, "", "");
		seed_member(REGTYPE, "link/.wh.file", "");
		seed_member(REGTYPE, "link/.wh..wh..opq", "");
		seed_member(REGTYPE, format_string("%s/file", ways_out[i]), "text");
		seed_end();
	}
}

static void write_member(struct archive *out, uint8_t type, const char *name, struct cursor rest)
{
	static const mode_t types[] = { S_IFREG, S_IFREG, S_IFLNK, S_IFCHR, S_IFBLK, S_IFDIR, S_IFIFO, S_IFREG };
	struct archive_entry *entry = archive_entry_new();
	const char *target = text_of(rest);
	archive_entry_set_pathname(entry, name);
	archive_entry_set_mode(entry, types[type % ARRAY_SIZE(types)] | (mode_t)(rest.left * rest.left & ALLPERMS));
	archive_entry_set_uid(entry, type / ARRAY_SIZE(types));
	archive_entry_set_symlink(entry, type == SYMTYPE ? target : NULL);
	archive_entry_set_hardlink(entry, type == LNKTYPE ? target : NULL);
	archive_entry_set_size(entry, type == REGTYPE ? (la_int64_t)rest.left : 0);
	if (archive_write_header(out, entry) >= ARCHIVE_WARN && type == REGTYPE)
		archive_write_data(out, rest.pos, rest.left);
	archive_entry_free(entry);
}

static int take_tar(struct cursor *input)
{
	int fd = file_of(bytes_of(""));
	struct archive *out = archive_write_new();
	archive_write_set_format_gnutar(out);
	archive_write_open_fd(out, fd);
	struct cursor piece;
	const char *name;
	for (uint8_t type; cursor_read(input, &type, 1) && next_piece(input, &piece) && type != NEXT_LAYER;)
		if (cursor_string(&piece, &name))
			write_member(out, type, name, piece);
	archive_write_free(out);
	lseek(fd, 0, SEEK_SET);
	return fd;
}

static struct tar current_tar;

static void unpack_layers(struct cursor input)
{
	struct rootfs rootfs = rootfs_new("/image/root");
	while (input.left) {
		tar_open(&current_tar, take_tar(&input), SHA256_PREFIX);
		layer_apply(&rootfs, &current_tar);
		tar_close(&current_tar);
		current_tar = (struct tar){ "a layer" };
	}
	rootfs_finish(&rootfs);
}

static void fuzz_layers(struct cursor input)
{
	put_folders((const char *[]){ "/outside", "/image", "/image/outside", NULL });
	put_file("/outside/file", bytes_of("kept"));
	charged = 0;
	tar_allow(ALLOWANCE);
	current_tar = (struct tar){ "a layer" };
	check_untouched((const char *[]){ "/", "/outside", "/outside/file", "/image/outside", NULL }, unpack_layers,
			input);
	archive_read_free(current_tar.entries);
	archive_read_free(current_tar.stream);
}
FUZZ_TARGET(layers)

/* The first byte says what the rest is. */
static void seed_image_documents(void)
{
	static const char index[] = "{\"manifests\":[{\"digest\":\"" DIGEST "\",\"size\":1,\"annotations\":"
				    "{\"org.opencontainers.image.ref.name\":\"a\"},\"platform\":"
				    "{\"os\":\"linux\",\"architecture\":\"amd64\",\"variant\":\"v1\"}}]}";
	static const char manifest[] =
		"{\"config\":{\"digest\":\"" DIGEST "\",\"size\":1},\"layers\":[{\"mediaType\":"
		"\"application/vnd.oci.image.layer.v1.tar+gzip\",\"size\":1,\"digest\":\"" DIGEST "\"}]}";
	static const char config[] = "{\"os\":\"linux\",\"architecture\":\"amd64\",\"rootfs\":{\"type\":\"layers\","
				     "\"diff_ids\":[\"" DIGEST "\"]},\"config\":{\"Env\":[\"A=b\"],\"Cmd\":[\"a\"],"
				     "\"Entrypoint\":[\"b\"],\"WorkingDir\":\"/c\",\"User\":\"1:2\"}}";
	seed_texts((const char *[]){
		format_string("i%s", index), format_string("m%s", manifest), format_string("c%s", config),
		"d" JSON([ { "Config" : "c.json", "RepoTags" : ["a:b"], "Layers" : ["1/layer.tar"] } ]),
		"ra.test:5000/b/c:d@" DIGEST, NULL });
}

static void check_manifest(struct manifest manifest)
{
	for (uint32_t i = 0; i < manifest.layer_count; i++)
		ASSERT(manifest.layers[i].file && (!manifest.layers[i].digest || is_digest(manifest.layers[i].digest)));
}

static void fuzz_image_documents(struct cursor input)
{
	uint8_t kind = take_byte(&input);
	const char *text = text_of(input);
	struct image_ref ref;
	if (kind == 'i' || kind == 'd') {
		put_file(kind == 'i' ? "/index.json" : "/manifest.json", input);
		check_manifest(local_manifest(open("/", O_RDONLY), input.left % 2 ? "a" : NULL));
	} else if (kind == 'm') {
		check_manifest(manifest_parse(field_parse(text, input.left, "a manifest")));
	} else if (kind == 'c') {
		struct field config = field_parse(text, input.left, "a configuration");
		ASSERT(is_digest(config_check(config, 1).items[0]));
		image_from_config(config);
	} else if (!ref_parse_name(text, &ref)) {
		ASSERT(!strpbrk(ref.host, "/@?# ") && !strpbrk(ref.repository, "@?# ") &&
		       !strpbrk(ref.version, "/?# "));
	}
}
FUZZ_TARGET(image_documents)
