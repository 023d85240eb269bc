/* Sends requests by libcurl. Redirects are followed here, so that each new place is checked before it is dialled. */
#include "cli/image/helper/http.h"

#include <curl/curl.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "cli/image/helper/helper.h"

#define MOST_REDIRECTS 10
#define CONNECT_SECONDS 30L
#define STALL_SECONDS 60L
#define RECEIVE_BYTES (256L << 10)

static CURL *curl;
static bool allows_loopback;

struct transfer {
	struct download *download;
	struct response response;
	char *body;
};

void http_init(bool is_loopback)
{
	allows_loopback = is_loopback;
	if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(curl = curl_easy_init()))
		die("cannot set up libcurl");
}

char *http_escape(const char *text)
{
	return curl_easy_escape(curl, text, 0) ?: "";
}

char *http_basic(const char *user, const char *password)
{
	const char *pair = format_string("%s:%s", user, password);
	uint8_t *encoded = resize_array(NULL, strlen(pair) + 3, 2);
	EVP_EncodeBlock(encoded, (const uint8_t *)pair, (int)strlen(pair));
	return format_string("Basic %s", encoded);
}

struct place {
	const char *origin; /* the scheme, host and port */
	bool is_loopback;
};

/* Messages leave out the rest of a URL, which may be signed. */
static struct place check_place(const char *url)
{
	CURLU *parts = curl_url();
	char *scheme, *host, *port;
	if (!parts || curl_url_set(parts, CURLUPART_URL, url, 0) || curl_url_get(parts, CURLUPART_SCHEME, &scheme, 0) ||
	    curl_url_get(parts, CURLUPART_HOST, &host, 0) ||
	    curl_url_get(parts, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT))
		die("the registry refers to an address that is not an HTTPS URL");
	curl_url_cleanup(parts);
	struct place place = { format_string("%s://%s:%s", scheme, host, port), is_loopback_host(host) };
	if (!is_fit_place(scheme, host, allows_loopback))
		die("the registry refers to %.200s; Kordon needs HTTPS, and uses loopback only for a registry there",
		    place.origin);
	return place;
}

static size_t take_header(char *bytes, UNUSED size_t one, size_t length, void *context)
{
	struct response *response = context;
	char *value = format_string("%.*s", (int)length, bytes), *line = value;
	value[strcspn(value, "\r\n")] = '\0';
	const char *name = strsep(&value, ":");
	value = value ? value + strspn(value, " \t") : "";
	if (strcasecmp(name, "Docker-Content-Digest") == 0)
		response->digest = value;
	else if (strcasecmp(name, "WWW-Authenticate") == 0 &&
		 (!response->challenge || strncasecmp(value, "Bearer", 6) == 0))
		response->challenge = value;
	else
		free(line);
	return length;
}

static void add_to_file(struct download *download, const char *bytes, size_t length)
{
	if (length > download->expected - download->length)
		die("a blob is longer than its manifest says, so it cannot match its digest; get a good copy");
	if (!write_all(download->fd, bytes, length))
		die_writing("a layer");
	download->length += length;
	report_progress(download->progress + download->length);
}

static size_t take_body(char *bytes, UNUSED size_t one, size_t length, void *context)
{
	struct transfer *transfer = context;
	struct response *response = &transfer->response;
	bool is_first = response->status == 0;
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response->status);
	if (transfer->download && (response->status == HTTP_OK || response->status == HTTP_PARTIAL)) {
		/* A server may pass over the range, and send it all. */
		if (is_first && response->status == HTTP_OK)
			transfer->download->length =
				(uint64_t)must(ftruncate(transfer->download->fd, 0), "empty a blob");
		add_to_file(transfer->download, bytes, length);
		return length;
	}
	if (response->body.length + length > LARGEST_DOCUMENT)
		die("the registry's answer is too large to be a manifest or a token");
	response->body.text = transfer->body = resize_array(transfer->body, response->body.length + length + 1, 1);
	*(char *)mempcpy(transfer->body + response->body.length, bytes, length) = '\0';
	response->body.length += length;
	return length;
}

static struct curl_slist *add_header(struct curl_slist *headers, const char *name, const char *value)
{
	if (value && strpbrk(value, "\r\n"))
		die("the registry's token holds a line break");
	return value ? curl_slist_append(headers, format_string("%s: %s", name, value)) : headers;
}

static void set_connection(const struct place *place)
{
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "kordon/" PACKAGE_VERSION);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_SECONDS);
	curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, RECEIVE_BYTES);
	if (place->is_loopback)
		curl_easy_setopt(curl, CURLOPT_PROXY, "");
	if (getenv("SSL_CERT_FILE"))
		curl_easy_setopt(curl, CURLOPT_CAINFO, getenv("SSL_CERT_FILE"));
	if (getenv("SSL_CERT_DIR"))
		curl_easy_setopt(curl, CURLOPT_CAPATH, getenv("SSL_CERT_DIR"));
}

static enum http_fault fault_of(CURLcode code)
{
	switch (code) {
	case CURLE_OK:
		return FAULT_NONE;
	case CURLE_SSL_CONNECT_ERROR:
		return FAULT_NOT_TLS;
	case CURLE_PARTIAL_FILE:
	case CURLE_RECV_ERROR:
	case CURLE_SEND_ERROR:
	case CURLE_GOT_NOTHING:
	case CURLE_HTTP2:
	case CURLE_HTTP2_STREAM:
		return FAULT_CUT;
	default:
		return FAULT_LASTING;
	}
}

static const char *cure_of(CURLcode code)
{
	if (code == CURLE_PEER_FAILED_VERIFICATION)
		return "SSL_CERT_FILE names a CA to trust";
	return code == CURLE_SSL_CONNECT_ERROR ? "only a registry on loopback may do without HTTPS"
					       : "check the name and the network";
}

static struct response send_once(const struct request *request, const struct place *place)
{
	struct transfer transfer = { request->download, .response.body.text = "" };
	struct curl_slist *headers =
		add_header(add_header(NULL, "Accept", request->accept), "Authorization", request->authorization);
	char cause[CURL_ERROR_SIZE] = "", *location = NULL;
	set_connection(place);
	curl_easy_setopt(curl, CURLOPT_URL, request->url);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer.response);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
	if (request->form)
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->form);
	if (request->download && request->download->length)
		curl_easy_setopt(curl, CURLOPT_RANGE, format_string("%ju-", (uintmax_t)request->download->length));

	CURLcode code = curl_easy_perform(curl);
	struct response response = transfer.response;
	response.fault = fault_of(code);
	response.cause = format_string("%.200s: %s; %s", place->origin, cause[0] ? cause : curl_easy_strerror(code),
				       cure_of(code));
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
	curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &location);
	response.location = location ? format_string("%s", location) : NULL;
	curl_easy_reset(curl);
	curl_slist_free_all(headers);
	return response;
}

struct response http_send(const struct request *request)
{
	const char *home = check_place(request->url).origin;
	struct request step = *request;
	for (int redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
		struct place place = check_place(step.url);
		bool is_foreign = strcasecmp(place.origin, home) != 0;
		step.authorization = is_foreign ? NULL : request->authorization;
		step.form = is_foreign ? NULL : request->form;
		struct response response = send_once(&step, &place);
		response.is_foreign = is_foreign;
		if (response.fault || !response.location)
			return response;
		step.url = response.location;
	}
	die("the registry redirects more than %d times in a row", MOST_REDIRECTS);
}
