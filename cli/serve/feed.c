/* Sends the messages of a streaming call. A message is made only when the one before has been sent, so a slow client
 * holds back its own source and costs no memory. */
#include <poll.h>

#include "cli/serve/request.h"
#include "platform/base/host.h"

#define BLOCK_BYTES (64 * KIB)
#define KEEPALIVE_INTERVAL (30 * SECOND)

static void put(struct feed *feed, uint8_t flags, struct cursor message)
{
	free(feed->bytes);
	feed->bytes = envelope_of(flags, message, &feed->length);
	feed->sent = 0;
}

static void put_string(struct feed *feed, uint8_t flags, const char *text)
{
	put(feed, flags, (struct cursor){ (const uint8_t *)text, strlen(text) });
}

void feed_put(struct feed *feed, struct cursor message)
{
	put(feed, 0, message);
}

void feed_put_json(struct feed *feed, struct json_object *message)
{
	put_string(feed, 0, json_text(message, false));
}

void feed_end(struct feed *feed, unsigned status, const char *cause)
{
	AUTO_JSON *ending = stream_ending(status, cause);
	put_string(feed, ENVELOPE_IS_LAST, json_text(ending, false));
	feed->has_ended = true;
}

/* False if the client has gone. */
static bool await_message(struct feed *feed)
{
	nanos keepalive = host_monotonic() + KEEPALIVE_INTERVAL;
	while (feed->sent == feed->length) {
		struct pollfd fds[] = { { feed->client, POLLRDHUP, 0 }, { feed->fd, POLLIN, 0 } };
		nanos now = host_monotonic();
		if (now >= feed->deadline)
			feed_end(feed, MHD_HTTP_GATEWAY_TIMEOUT, "the call's time is up");
		else if (now >= keepalive)
			put_string(feed, 0, feed->keepalive);
		else if (!feed->fill(feed) &&
			 poll(fds, ARRAY_SIZE(fds), ms_until(min(keepalive, feed->deadline))) > 0 && fds[0].revents)
			return false;
	}
	return true;
}

static ssize_t read_feed(void *context, UNUSED uint64_t position, char *buffer, size_t room)
{
	struct feed *feed = context;
	if (feed->has_ended && feed->sent == feed->length)
		return MHD_CONTENT_READER_END_OF_STREAM;
	if (!await_message(feed))
		return MHD_CONTENT_READER_END_WITH_ERROR;
	size_t length = min(room, feed->length - feed->sent);
	memcpy(buffer, feed->bytes + feed->sent, length);
	feed->sent += length;
	return (ssize_t)length;
}

static void release(void *context)
{
	struct feed *feed = context;
	free(feed->bytes);
	feed->release(feed);
}

void feed_start(struct request *request, struct feed *feed)
{
	feed->client = request->socket;
	feed->deadline = feed->deadline ?: want_deadline(request);
	reply_with(request, MHD_HTTP_OK, "application/connect+json",
		   MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES, read_feed, feed, release));
}
