#include "protocol/guest_calls/diff.h"

#include "protocol/codec/schema.h"

const char *const diff_change_names[] = {"added", "changed", "deleted", NULL};

SCHEMA(diff_disk, FIELDS(FIELD(sandbox, OPTIONAL), FIELD(snapshot, OPTIONAL),
                         FIELD(is_template, OPTIONAL, .key = "template")));

SCHEMA(diff_arguments, FIELDS(FIELD(project), OBJECT(from, diff_disk), OBJECT(to, diff_disk),
                              FIELD(path, OPTIONAL), FIELD(exclude, OPTIONAL), FIELD(patch)));

SCHEMA(helper_disks, FIELDS(FIELD(filled_slots), FIELD(same_image, OPTIONAL)));

SCHEMA(diff_change, FIELDS(FIELD(path, REQUIRED), ENUM(change, diff_change_names, REQUIRED),
                           ENUM(type, file_type_names, REQUIRED), FIELD(size, .most = INT64_MAX),
                           FIELD(mode, .most = 07777)));

SCHEMA(diff_batch, FIELDS(LIST(changes, diff_change, REQUIRED)));
