/* Maps the vDSO into address spaces, and keeps its data page up to date. All spaces share its frames. */
#include <elf.h>

#include "generated/vdso_image.h"
#include "sentry/saved.h"
#include "sentry/system.h"
#include "sentry/vdso.h"
#include "sentry/vdso/data.h"

#define IMAGE_BYTES page_up(sizeof(vdso_image))

static struct pageset *pages; /* the data page, then the image */
static struct vdso_data *data;

static void publish(const struct tsc_window *window)
{
	WRITE_ONCE(data->sequence, data->sequence + 1);
	__atomic_thread_fence(__ATOMIC_RELEASE);
	data->window = *window;
	__atomic_store_n(&data->sequence, data->sequence + 1, __ATOMIC_RELEASE);
}

static int create_pages(void)
{
	AUTO(pageset) *set = pageset_new(NULL);
	struct iter image = iter_of_buffer((void *)vdso_image, sizeof(vdso_image));
	if (!set || pageset_write(set, PAGE_BYTES, &image) != sizeof(vdso_image) ||
	    pageset_allocate(set, 0, PAGE_BYTES) < 0)
		return -ENOMEM;

	/* The image stops short of the section headers, so debuggers must not look for them. */
	Elf64_Ehdr *header = (Elf64_Ehdr *)frame_bytes(pageset_frame(set, 1));
	header->e_shoff = header->e_shnum = header->e_shstrndx = 0;

	data = (struct vdso_data *)frame_bytes(pageset_frame(set, 0));
	data->boot_time = this_system.boot_time;
	if (tsc_is_usable()) {
		data->cpus = this_system.cpus;
		clock_watch(publish);
	}
	pages = TAKE(set);
	return 0;
}

int vdso_map(struct mm *mm, uint64_t *base)
{
	int err = pages ? 0 : create_pages();
	if (err < 0)
		return err;
	struct map_request request = {
		.length = PAGE_BYTES + IMAGE_BYTES,
		.prot = PROT_READ,
		.flags = MAP_SHARED,
		.pages = pages,
		.label = "[vvar]",
	};
	int64_t start = mm_map(mm, &request);
	if (start < 0)
		return (int)start;

	request.addr = start + PAGE_BYTES;
	request.offset = PAGE_BYTES;
	request.length = IMAGE_BYTES;
	request.prot |= PROT_EXEC;
	request.flags |= MAP_FIXED;
	request.label = "[vdso]";
	start = mm_map(mm, &request);
	if (start < 0)
		return (int)start;
	*base = start;
	return 0;
}

void vdso_stop_answering_getcpu(void)
{
	if (data)
		WRITE_ONCE(data->cpus, 0);
}

struct pageset *vdso_pages(void)
{
	return pages;
}

/* A restored program keeps the code that it had, which may be another version's, and gets this data page. */
void save_vdso(void)
{
	save_uint("clock-sequence", data ? data->sequence : 0);
	save_uint("getcpu-stops", data && !data->cpus);
}

void load_vdso(const struct record *record)
{
	load_must(create_pages());
	/* A task that was stopped while it read the clock must find that the page has changed. */
	data->sequence = ((uint32_t)load_uint(record, "clock-sequence", UINT32_MAX) | 1) + 1;
	if (load_uint(record, "getcpu-stops", true))
		vdso_stop_answering_getcpu();
}
