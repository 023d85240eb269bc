/* Indexes, manifests and configurations, in OCI's and Docker's forms. */
#pragma once

#include "cli/oci/field.h"

#define LARGEST_DOCUMENT (8 * MIB)
#define MOST_LAYERS 256

struct blob {
	const char *digest; /* checked by is_digest(); NULL for a layer from the old docker save */
	uint64_t size;
	const char *file; /* in a layout, an archive or the store */
};

struct manifest {
	struct blob config, *layers;
	uint32_t layer_count;
};

struct document {
	const char *text;
	size_t length;
};

struct blob blob_of(struct field descriptor);
/* Checks it against the digest, if there is one. `what` names it in messages. */
struct field document_fields(struct document document, const char *digest, const char *what);

/* How well an index's entry suits this host: 0 for not at all. */
int platform_rank(struct field entry);
/* Follows indexes to the manifest for this host. `load` gives what an entry refers to, unchecked. */
struct field manifest_find(struct field start, struct document (*load)(const struct blob *blob, void *context),
			   void *context);
struct manifest manifest_parse(struct field fields);

/* Dies unless an image with this configuration can run here. Returns the digests of its decompressed layers. */
struct strings config_check(struct field config, uint32_t layer_count);
