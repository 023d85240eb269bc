/* JSON as people write it. */
#pragma once

#include "cli/oci/field.h"

/* As field_parse(), but comments and trailing commas are passed over, and a repeated key is an error.
 * It overwrites parts of `text`. */
struct field document_parse(char *text, const char *file);
