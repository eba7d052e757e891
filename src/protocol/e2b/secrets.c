#include "protocol/e2b/secrets.h"

#include "protocol/api/fields_json.h"
#include "protocol/e2b/lists_json.h"

SCHEMA(e2b_secret_body,
       FIELDS(FIELD(value), FIELD(name, OPTIONAL, .least = 1, .most = E2B_SECRET_NAME_LIMIT),
              FIELD(metadata, OPTIONAL, .read = read_metadata), REQUIRE("value")));

SCHEMA(e2b_secret_view, FIELDS(FIELD(secret_id, .key = "secretID"), FIELD(placeholder, OPTIONAL),
                               FIELD(name), FIELD(version, .key = "currentVersion"),
                               FIELD(metadata), TIME_FIELD(created_at_ms, "createdAt", 0),
                               TIME_FIELD(updated_at_ms, "updatedAt", 0)));

BARE_LIST_SCHEMA(e2b_secret_list, e2b_secret_view);
