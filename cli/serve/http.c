/* Joins libmicrohttpd to the handlers. It calls once with a request's head, once with each piece of the body, and once
 * at the end. */
#include <inttypes.h>

#include "cli/serve/boxes.h"

#define MOST_CONNECTIONS 8192u
#define CONNECTION_BYTES (128 * KIB)
/* Of a request that has failed, this much is read and dropped, since a client that is still sending hears nothing. */
#define LARGEST_DROPPED (64 * MIB)

struct exchange {
	struct request request;
	uint8_t *body;
	size_t length;
};

static void note_connection(UNUSED void *nothing, struct MHD_Connection *connection, void **context,
			    enum MHD_ConnectionNotificationCode event)
{
	struct patience *patience = *context;
	if (event == MHD_CONNECTION_NOTIFY_STARTED) {
		*context = patience = zeroed(sizeof(*patience));
		patience->socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
		patience_start(patience, true);
	} else if (patience) {
		patience_stop(patience);
		free(patience);
	}
}

static struct patience *patience_of(struct MHD_Connection *connection)
{
	return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static enum MHD_Result answer(struct request *request)
{
	/* Only a client that has been let in may take its time to read. */
	if (request->has_failed)
		patience_start(patience_of(request->connection), false);
	ASSERT(request->response);
	metrics_count_answer(request->status);
	return MHD_queue_response(request->connection, request->status, request->response);
}

static void refuse_size(struct request *request)
{
	refuse(request, MHD_HTTP_CONTENT_TOO_LARGE, "the body is too large; the most is %" PRIu64 " bytes",
	       LARGEST_BODY);
}

static enum MHD_Result take_head(struct request *request, const char *method, const char *path)
{
	uint64_t length = 0;
	if (!parse_number(header(request, MHD_HTTP_HEADER_CONTENT_LENGTH) ?: "0", INT64_MAX, &length))
		refuse(request, MHD_HTTP_BAD_REQUEST, "Content-Length is not a number");
	route(request, method, path);
	if (request->dialect != DIALECT_UPLOAD && length > LARGEST_BODY)
		refuse_size(request);
	if (request->dialect == DIALECT_UPLOAD && !request->has_failed)
		upload_begin(request);
	if (request->has_failed && (length > LARGEST_DROPPED || header(request, MHD_HTTP_HEADER_EXPECT)))
		return answer(request);
	patience_start(patience_of(request->connection), true);
	return MHD_YES;
}

static void take_piece(struct exchange *exchange, struct cursor piece)
{
	struct request *request = &exchange->request;
	if (request->dialect == DIALECT_UPLOAD) {
		/* A file may take any time, as long as it keeps coming. */
		patience_stop(patience_of(request->connection));
		upload_take(request, piece);
		patience_start(patience_of(request->connection), true);
	} else if (piece.left > LARGEST_BODY - exchange->length) {
		refuse_size(request);
	} else {
		exchange->body = resize_array(exchange->body, exchange->length + piece.left, 1);
		memcpy(exchange->body + exchange->length, piece.pos, piece.left);
		exchange->length += piece.left;
	}
}

static enum MHD_Result finish(struct exchange *exchange)
{
	struct request *request = &exchange->request;
	patience_stop(patience_of(request->connection));
	if (!request->has_failed)
		parse_body(request, (struct cursor){ exchange->body, exchange->length });
	free(TAKE(exchange->body));
	if (!request->has_failed)
		request->handle(request);
	return answer(request);
}

static enum MHD_Result take(UNUSED void *nothing, struct MHD_Connection *connection, const char *path,
			    const char *method, UNUSED const char *version, const char *piece, size_t *length,
			    void **context)
{
	struct exchange *exchange = *context;
	if (!exchange) {
		struct patience *patience = patience_of(connection);
		*context = exchange = zeroed(sizeof(*exchange));
		exchange->request = (struct request){ .connection = connection, .socket = patience->socket };
		patience_stop(patience);
		return take_head(&exchange->request, method, path);
	}
	if (!*length)
		return finish(exchange);
	if (!exchange->request.has_failed)
		take_piece(exchange, (struct cursor){ (const uint8_t *)piece, *length });
	*length = 0;
	return MHD_YES;
}

static void release(UNUSED void *nothing, struct MHD_Connection *connection, void **context,
		    UNUSED enum MHD_RequestTerminationCode how)
{
	struct exchange *exchange = TAKE(*context);
	patience_start(patience_of(connection), false);
	if (!exchange)
		return;
	struct request *request = &exchange->request;
	if (request->response)
		MHD_destroy_response(request->response);
	upload_free(request->upload);
	json_object_put(request->body);
	box_unref(request->box);
	free(request->operand);
	free(exchange->body);
	free(exchange);
}

static struct MHD_Daemon *start_daemon(unsigned flags, int listener)
{
	return MHD_start_daemon(flags, 0, NULL, NULL, take, NULL, MHD_OPTION_LISTEN_SOCKET, listener,
				MHD_OPTION_CONNECTION_LIMIT, MOST_CONNECTIONS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
				(size_t)CONNECTION_BYTES, MHD_OPTION_THREAD_STACK_SIZE, (size_t)THREAD_STACK_BYTES,
				MHD_OPTION_NOTIFY_CONNECTION, note_connection, NULL, MHD_OPTION_NOTIFY_COMPLETED,
				release, NULL, MHD_OPTION_END);
}

void http_start(int listener)
{
	unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_POLL | MHD_USE_ITC;
	if (!start_daemon(flags, listener))
		die("cannot start the HTTP server: %m");
}
