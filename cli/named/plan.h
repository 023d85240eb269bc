/* The part of a boot message that says what the guest sees and who it is, as JSON that later versions can read.
 * It leaves out the limits, which the policy gives, and all that belongs to one run. Faults end the program. */
#pragma once

#include "cli/oci/field.h"

struct json_object *plan_to_json(const struct boot_message *message);
struct boot_message plan_from_json(struct field json);
/* Only the user, the folder and the environment. */
struct boot_message plan_process_from_json(struct field json);
