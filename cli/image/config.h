/* An image's configuration, which is not trusted. */
#pragma once

#include "cli/image/image.h"
#include "cli/oci/field.h"

/* Fills in all of an image but its id and root. */
struct image image_from_config(struct field config);
