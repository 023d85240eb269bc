/* All that a fuzzed sentry has of the host: a small tmpfs that is mounted nowhere, in namespaces with no network. */
#include <elf.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "platform/base/change_request.h"
#include "tests/fuzz/sentry/harness.h"

#define FILE_BYTES (3 * PAGE_BYTES + 100)
#define OPEN_FOLDERS 16

static int top = -1;

static bool put(int folder, const char *name, const void *bytes, size_t length)
{
	int fd = openat(folder, name, O_WRONLY | O_CREAT, 0755);
	bool done = fd >= 0 && write(fd, bytes, length) == (ssize_t)length;
	close(fd);
	return done;
}

static int new_folder(int parent, const char *name)
{
	REQUIRE(mkdirat(parent, name, 0777) == 0);
	return openat(parent, name, O_PATH);
}

static void put_program(int folder, const char *name)
{
	struct {
		Elf64_Ehdr header;
		Elf64_Phdr segment;
	} program = {
		{ { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		  .e_type = ET_EXEC,
		  .e_machine = EM_X86_64,
		  .e_version = EV_CURRENT,
		  .e_entry = GUEST_BASE,
		  .e_phoff = sizeof(Elf64_Ehdr),
		  .e_ehsize = sizeof(Elf64_Ehdr),
		  .e_phentsize = sizeof(Elf64_Phdr),
		  .e_phnum = 1 },
		{ PT_LOAD, PF_R | PF_W | PF_X, .p_vaddr = GUEST_BASE, .p_filesz = sizeof(program),
		  .p_memsz = ARENA_BASE + 2 * ARENA_BYTES - GUEST_BASE, .p_align = PAGE_BYTES },
	};
	REQUIRE(put(folder, name, &program, sizeof(program)));
}

/* Takes the descriptor. */
static void fill(int folder)
{
	static const char script[] = "#!/prog argument\n";
	static char contents[FILE_BYTES] = "contents";
	close(new_folder(folder, "d"));
	put_program(folder, "prog");
	REQUIRE(put(folder, "f", contents, sizeof(contents)) && put(folder, "d/f", contents, 1));
	REQUIRE(put(folder, "script", script, strlen(script)));
	REQUIRE(symlinkat("d/f", folder, "l") == 0);
	close(folder);
}

static bool map_to_root(const char *file, unsigned id)
{
	char map[LINE_BYTES];
	return put(AT_FDCWD, file, map, (size_t)snprintf(map, sizeof(map), "0 %u 1", id));
}

/* A tree's name may start with a slash. */
static const char *folder_of(const struct tree_name *name)
{
	return name->text + (name->text[0] == '/');
}

bool scratch_create(void)
{
	unsigned uid = geteuid(), gid = getegid();
	if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) < 0 ||
	    !put(AT_FDCWD, "/proc/self/setgroups", "deny", strlen("deny")) || !map_to_root("/proc/self/uid_map", uid) ||
	    !map_to_root("/proc/self/gid_map", gid) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
	    mount("scratch", "/tmp", "tmpfs", MS_NOSUID | MS_NODEV, "size=32m,nr_inodes=4096") < 0)
		return false;
	top = open("/tmp", O_PATH);
	REQUIRE(top >= 0 && umount2("/tmp", MNT_DETACH) == 0);
	struct tree_name root = tree_name(TREE_OF_ROOT), shared = tree_name(TREE_OF_SHARED);
	fill(new_folder(top, folder_of(&root)));
	close(new_folder(top, folder_of(&shared)));
	return true;
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int kind UNUSED, struct FTW *walk)
{
	return walk->level > 0 ? remove(path) : 0;
}

void scratch_renew(void)
{
	char path[LINE_BYTES];
	struct tree_name name = tree_name(TREE_OF_SHARED);
	snprintf(path, sizeof(path), "/proc/self/fd/%d/%s", top, folder_of(&name));
	REQUIRE(nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) == 0 &&
		chmod(path, 0777) == 0);
	fill(open(path, O_PATH));
}

void scratch_shut_in(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
	REQUIRE(fchdir(top) == 0 && chroot(".") == 0 && close(top) == 0);
	REQUIRE(syscall(SYS_capset, &header, none) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	REQUIRE(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && setsid() > 0);
}
