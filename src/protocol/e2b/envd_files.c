#include "protocol/e2b/envd_files.h"

#include "protocol/api/fields_json.h"
#include "protocol/e2b/lists_json.h"

SCHEMA(envd_path_body, FIELDS(FIELD(path, OPTIONAL | LENIENT), FIELD(depth, OPTIONAL | LENIENT),
                              FIELD(recursive, OPTIONAL | LENIENT),
                              FIELD(include_entry, OPTIONAL | LENIENT, .key = "includeEntry")));

SCHEMA(envd_move_body,
       FIELDS(FIELD(source, OPTIONAL | LENIENT), FIELD(destination, OPTIONAL | LENIENT)));

SCHEMA(envd_watcher, FIELDS(FIELD(watcher_id, LENIENT, .key = "watcherId")));

SCHEMA(envd_entry,
       FIELDS(FIELD(name), FIELD(path), FIELD(type), FIELD(size), FIELD(mode), FIELD(permissions),
              FIELD(owner), FIELD(group), TIME_FIELD(modified_at_ms, "modifiedTime", 0),
              FIELD(symlink_target, OPTIONAL, .key = "symlinkTarget"), FIELD(metadata, OPTIONAL)));

SCHEMA(envd_entry_reply, FIELDS(OBJECT(entry, envd_entry)));

SCHEMA(envd_listing, FIELDS(LIST(entries, envd_entry)));

SCHEMA(envd_file_event, FIELDS(FIELD(name), FIELD(type), POINTER(entry, envd_entry, OPTIONAL)));

SCHEMA(envd_watch_frame,
       FIELDS(POINTER(start, empty, OPTIONAL), POINTER(keepalive, empty, OPTIONAL),
              POINTER(filesystem, envd_file_event, OPTIONAL)));

SCHEMA(envd_watcher_events, FIELDS(LIST(events, envd_file_event)));

SCHEMA(envd_written_file, FIELDS(FIELD(name), FIELD(path), FIELD(type), FIELD(metadata, OPTIONAL)));

BARE_LIST_SCHEMA(envd_written_files, envd_written_file);
