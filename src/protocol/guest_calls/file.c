#include "protocol/guest_calls/file.h"

#include "protocol/codec/schema.h"

const char *const file_type_names[] = {"", "file", "directory", "symlink", "other", NULL};
const char *const file_event_names[] = {"",        "created", "modified", "removed",
                                        "renamed", "chmod",   NULL};

SCHEMA(file_arguments,
       FIELDS(FIELD(path, OPTIONAL), FIELD(user, OPTIONAL), FIELD(root, OPTIONAL),
              FIELD(privileged, OPTIONAL), FIELD(detailed, OPTIONAL), FIELD(batched, OPTIONAL),
              FIELD(new_path, OPTIONAL), FIELD(depth, OPTIONAL), FIELD(parents, OPTIONAL),
              FIELD(recursive, OPTIONAL), FIELD(offset, OPTIONAL), FIELD(length, OPTIONAL),
              FIELD(append, OPTIONAL), FIELD(notes, OPTIONAL), FIELD(mode, OPTIONAL),
              FIELD(uid, OPTIONAL), FIELD(gid, OPTIONAL), FIELD(owner, OPTIONAL),
              FIELD(keep_owners, OPTIONAL)));

SCHEMA(file_notice, FIELDS(FIELD(notice, OPTIONAL)));

SCHEMA(file_entry,
       FIELDS(FIELD(path, REQUIRED), FIELD(name, REQUIRED), ENUM(type, file_type_names, REQUIRED),
              FIELD(mode, .most = 07777), FIELD(modified_at_ms), FIELD(target, OPTIONAL),
              FIELD(owner, OPTIONAL), FIELD(group, OPTIONAL), FIELD(final_path, OPTIONAL),
              ENUM(final_type, file_type_names, OPTIONAL),
              FIELD(final_mode, OPTIONAL, .most = 07777), FIELD(notes, OMIT_EMPTY),
              FIELD(size, .most = INT64_MAX), FIELD(uid, .most = UINT32_MAX),
              FIELD(gid, .most = UINT32_MAX), FIELD(links, .most = UINT32_MAX)));

SCHEMA(file_entry_reply, FIELDS(OBJECT(entry, file_entry, REQUIRED), FIELD(notice, OPTIONAL)));
SCHEMA(file_listing,
       FIELDS(LIST(entries, file_entry, REQUIRED), FIELD(truncated), FIELD(notice, OPTIONAL)));
SCHEMA(file_totals,
       FIELDS(FIELD(files_written, .most = INT64_MAX), FIELD(bytes_written, .most = INT64_MAX)));

SCHEMA(file_event, FIELDS(FIELD(path, OPTIONAL), ENUM(kind, file_event_names, OPTIONAL),
                          POINTER(entry, file_entry, OPTIONAL)));

SCHEMA(watcher_ref, FIELDS(FIELD(watcher)));
