/* Linux's own asynchronous I/O. As there for buffered files, a request is carried out while it is submitted.
 * A context is the file behind a one-page mapping, whose address is its id, so it ends with its address
 * space. The page is blank, which tells libaio that there is no ring to read. */
#include "generated/calls/aio.h"

#include <linux/aio_abi.h>

#include "fs/eventfd.h"
#include "fs/transfer.h"
#include "sentry/aio.h"
#include "sentry/saved.h"

/* Programs count on getting more room than they ask for. */
#define FEWEST_EVENTS 127u

struct abi_iocb {
	uint64_t data;
	uint32_t key, transfer_flags;
	uint16_t operation;
	int16_t priority;
	uint32_t fd;
	uint64_t buffer, length;
	int64_t offset;
	uint64_t reserved;
	uint32_t flags, event_fd;
};
_Static_assert(sizeof(struct abi_iocb) == 64, "iocb");

struct abi_io_event {
	uint64_t data, request;
	int64_t result, unused;
};
_Static_assert(sizeof(struct abi_io_event) == 32, "io_event");

struct aio_context {
	uint64_t owner; /* the id of its address space; 0 once it is destroyed */
	uint32_t reserved, capacity;
	uint32_t first, count, running;
	struct waitq completions;
	struct abi_io_event events[];
};

static uint32_t events_reserved;

uint32_t aio_events_reserved(void)
{
	return events_reserved;
}

static int context_map(UNUSED struct file *file, UNUSED bool shared_write, UNUSED struct map_source *out)
{
	return 0;
}

static void context_end(struct aio_context *context)
{
	events_reserved -= context->reserved;
	context->reserved = 0;
	context->owner = 0;
	waitq_wake(&context->completions, ANY_EVENT);
}

static void context_release(struct file *file)
{
	context_end(file->data);
	kfree(file->data);
}

static uint32_t capacity_for(uint32_t events)
{
	return max(2 * events, FEWEST_EVENTS);
}

static struct aio_context *context_new_for(uint32_t events)
{
	struct aio_context *context = kalloc(sizeof(*context) + capacity_for(events) * sizeof(context->events[0]));
	if (context)
		context->capacity = capacity_for(events);
	return context;
}

static void context_begin(struct aio_context *context, uint64_t owner, uint32_t events)
{
	context->owner = owner;
	context->reserved = events;
	events_reserved += events;
}

static const struct file_ops context_ops;

static void context_save(void *file)
{
	const struct aio_context *context = ((const struct file *)file)->data;
	save_file_common(file);
	save_uint("owner", context->owner);
	save_uint("reserved", context->reserved);
	for (uint32_t i = 0; context->reserved && i < context->count; i++)
		save_bytes("event", &context->events[(context->first + i) % context->capacity],
			   sizeof(struct abi_io_event));
}

static void *context_load(const struct record *record)
{
	uint32_t events = (uint32_t)load_uint(record, "reserved", AIO_EVENTS_MAX - events_reserved);
	struct aio_context *context = load_allocated(context_new_for(events));
	context_begin(context, load_uint(record, "owner", UINT64_MAX), events);
	load_each(record, "event", field) {
		LOAD_CHECK(context->count < context->capacity);
		load_exactly(field, NULL, &context->events[context->count++], sizeof(struct abi_io_event));
	}
	return load_anonymous_file(record, 0, &context_ops, context);
}

SAVED_FILE_TYPE(saved_context, "aio-context", .save = context_save, .create = context_load);

static const struct file_ops context_ops = { .saved = &saved_context, .map = context_map, .release = context_release };

static struct file *context_get(struct task *t, uint64_t id)
{
	struct mapping_info mapping;
	if (!mm_next_mapping(t->mm, id, &mapping) || mapping.start != id || !mapping.file ||
	    mapping.file->ops != &context_ops)
		return NULL;
	const struct aio_context *context = mapping.file->data;
	return context->owner == mm_id(t->mm) ? file_ref(mapping.file) : NULL;
}

int64_t sys_io_destroy(struct task *t, uint64_t id)
{
	AUTO(file) *file = context_get(t, id);
	if (!file)
		return -EINVAL;
	context_end(file->data);
	return mm_unmap(t->mm, id, PAGE_BYTES);
}

int64_t sys_io_setup(struct task *t, int32_t events, gptr_u64 out)
{
	uint64_t id;
	if (get_u64(t, out, &id) < 0)
		return -EFAULT;
	if (id || events <= 0)
		return -EINVAL;
	if ((uint32_t)events > AIO_EVENTS_MAX - events_reserved)
		return -EAGAIN;
	AUTO_FREE struct aio_context *context = context_new_for((uint32_t)events);
	AUTO(file) *file = context ? file_new_anonymous(0, "[aio]", &context_ops, context, O_RDWR) : NULL;
	if (!file)
		return -ENOMEM;
	context_begin(TAKE(context), mm_id(t->mm), (uint32_t)events);
	const struct map_request request = {
		.length = PAGE_BYTES, .prot = PROT_READ | PROT_WRITE, .flags = MAP_PRIVATE, .file = file
	};
	int64_t start = mm_map(t->mm, &request);
	if (start < 0)
		return start;
	id = (uint64_t)start;
	if (put_u64(t, out, &id) == 0)
		return 0;
	sys_io_destroy(t, id);
	return -EFAULT;
}

/* Fails if the request is malformed, and otherwise leaves its outcome in `result`. Sleeps. */
static int transfer(struct task *t, struct file *file, const struct abi_iocb *request, int64_t *result)
{
	bool write = request->operation == IOCB_CMD_PWRITE || request->operation == IOCB_CMD_PWRITEV;
	if (!(file->mode & (write ? FILE_WRITABLE : FILE_READABLE)))
		return -EBADF;
	if (write ? !file->ops->write : !file->ops->read)
		return -EINVAL;
	AUTO_VECTOR vector = { 0 };
	int err = request->operation >= IOCB_CMD_PREADV
			  ? guest_vector_get(t, (gptr_iovec){ request->buffer }, request->length, &vector)
			  : guest_iter(t, request->buffer, request->length, &vector.iter);
	if (err < 0 || request->offset < 0)
		return err ?: -EINVAL;
	int64_t offset = request->offset;
	*result = (write ? file_write : file_read)(file, &vector.iter, file_takes_offsets(file) ? &offset : NULL,
						   request->transfer_flags);
	if (*result <= -ERESTARTSYS)
		*result = -EINTR;
	return 0;
}

static int perform(struct task *t, struct file *file, const struct abi_iocb *request, int64_t *result)
{
	switch (request->operation) {
	case IOCB_CMD_PREAD:
	case IOCB_CMD_PWRITE:
	case IOCB_CMD_PREADV:
	case IOCB_CMD_PWRITEV:
		return transfer(t, file, request, result);
	case IOCB_CMD_FSYNC:
	case IOCB_CMD_FDSYNC:
		if (request->buffer || request->length || request->offset || request->transfer_flags)
			return -EINVAL;
		*result = file_sync(file, request->operation == IOCB_CMD_FDSYNC);
		return *result == -EINVAL ? -EINVAL : 0;
	default:
		return -EINVAL;
	}
}

/* Sleeps. */
static int submit(struct task *t, struct aio_context *context, uint64_t addr)
{
	struct abi_iocb request;
	if (guest_read(t, addr, &request, sizeof(request)) < 0)
		return -EFAULT;
	if (request.reserved || request.length > INT64_MAX)
		return -EINVAL;
	if (context->count + context->running == context->capacity)
		return -EAGAIN;
	bool counted = request.flags & IOCB_FLAG_RESFD;
	AUTO(file) *file = fdtable_get(t->fds, request.fd);
	AUTO(file) *counter = counted ? fdtable_get(t->fds, request.event_fd) : NULL;
	if (!file || (counted && !counter))
		return -EBADF;
	if (counted && !file_is_eventfd(counter))
		return -EINVAL;
	struct abi_io_event event = { .data = request.data, .request = addr };
	context->running++;
	int err = perform(t, file, &request, &event.result);
	context->running--;
	if (err < 0)
		return err;
	context->events[(context->first + context->count++) % context->capacity] = event;
	waitq_wake(&context->completions, ANY_EVENT);
	if (counted)
		eventfd_signal(counter);
	return 0;
}

/* How far the call had come when its task was saved. */
static int64_t items_done(int64_t most)
{
	int64_t done = (int64_t)min(current->progress.items, (uint64_t)most);
	current->progress.items = 0;
	return done;
}

int64_t sys_io_submit(struct task *t, uint64_t id, int64_t count, gptr_u64 requests)
{
	AUTO(file) *file = context_get(t, id);
	if (!file || count < 0)
		return -EINVAL;
	struct aio_context *context = file->data;
	count = min(count, (int64_t)context->capacity);
	for (int64_t done = items_done(count); done < count; done++) {
		uint64_t addr;
		current->progress.items = (uint64_t)done;
		int err = get_u64(t, (gptr_u64){ requests.addr + (uint64_t)done * sizeof(addr) }, &addr)
				  ?: submit(t, context, addr);
		current->progress.items = 0;
		if (err < 0)
			return done ?: err;
	}
	return count;
}

/* No request lasts long enough to be cancelled. */
int64_t sys_io_cancel(struct task *t, UNUSED uint64_t id, uint64_t request, UNUSED uint64_t out)
{
	uint32_t key;
	return get_u32(t, (gptr_u32){ request + offsetof(struct abi_iocb, key) }, &key) ?: -EINVAL;
}

int64_t sys_io_getevents(struct task *t, uint64_t id, int64_t fewest, int64_t most, uint64_t out, gptr_timespec timeout)
{
	nanos patience = FOREVER;
	int err = timeout.addr ? get_nanos(t, timeout, &patience) : 0;
	if (err < 0)
		return err;
	AUTO(file) *file = context_get(t, id);
	if (!file || fewest < 0 || fewest > most)
		return -EINVAL;
	struct aio_context *context = file->data;
	nanos deadline = task_deadline(t, patience);
	for (int64_t done = items_done(most);;) {
		for (; done < most && context->count; done++) {
			uint64_t place = out + (uint64_t)done * sizeof(struct abi_io_event);
			if (guest_write(t, place, &context->events[context->first], sizeof(struct abi_io_event)) < 0)
				return done ?: -EFAULT;
			context->first = (context->first + 1) % context->capacity;
			context->count--;
		}
		if (done >= fewest || err == -ETIMEDOUT)
			return done;
		if (err < 0 || !context->owner)
			return done ?: context->owner ? -ERESTART_RESTARTBLOCK : -EINVAL;
		current->progress.items = (uint64_t)done;
		err = waitq_wait(&context->completions, ANY_EVENT, deadline);
		current->progress.items = 0;
	}
}
