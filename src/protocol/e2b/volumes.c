#include "protocol/e2b/volumes.h"

#include "protocol/api/fields_json.h"
#include "protocol/e2b/lists_json.h"

SCHEMA(e2b_volume_body, FIELDS(FIELD(name, REQUIRED, .least = 1, .most = VOLUME_MAX_NAME)));

SCHEMA(e2b_volume_view,
       FIELDS(FIELD(volume_id, .key = "volumeID"), FIELD(name), FIELD(token, OPTIONAL)));

BARE_LIST_SCHEMA(e2b_volume_list, e2b_volume_view);

SCHEMA(e2b_file_settings,
       FIELDS(FIELD(uid, LENIENT, .fallback = -1), FIELD(gid, LENIENT, .fallback = -1),
              FIELD(mode, LENIENT, .fallback = -1)));

SCHEMA(e2b_volume_entry, FIELDS(FIELD(name), FIELD(type), FIELD(path), FIELD(size), FIELD(mode),
                                FIELD(uid), FIELD(gid), TIME_FIELD(accessed_at_ms, "atime", 0),
                                TIME_FIELD(modified_at_ms, "mtime", 0),
                                TIME_FIELD(changed_at_ms, "ctime", 0), FIELD(target, OPTIONAL)));

BARE_LIST_SCHEMA(e2b_volume_entries, e2b_volume_entry);
