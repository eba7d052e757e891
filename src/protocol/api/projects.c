#include "protocol/api/projects.h"

#include "protocol/api/fields_json.h"
#include "protocol/api/ids.h"

#define QUOTA(name) FIELD(limits.name, OPTIONAL, .key = #name, .most = INT32_MAX)

SCHEMA(quotas_body, FIELDS(QUOTA(sandboxes), QUOTA(memory_mib), QUOTA(snapshots), QUOTA(volume_mib),
                           QUOTA(disk_mib)));
SCHEMA(project_body, FIELDS(OBJECT(quotas, quotas_body)));

static void parse_sandbox_id(struct input *input, const struct field *field, void *value)
{
    struct token_body *body = value;

    if (body->sandbox_id &&
        !prefixed_id_parse(bytes_of_text(body->sandbox_id), SANDBOX_PREFIX, &body->sandbox))
        input_reject(input, "sandbox_id", "must be " SANDBOX_PREFIX " and a UUID");
}

SCHEMA(token_body,
       FIELDS(FIELD(sandbox_id, OPTIONAL), DURATION(expires_in_ms, "expires_in", OPTIONAL),
              RULE(parse_sandbox_id), FIELD(read_only, OPTIONAL),
              FIELD(name, OPTIONAL, .least = 1, .most = PLAIN_NAME_LIMIT)));

SCHEMA(project_view,
       FIELDS(FIELD(name), OBJECT(quotas, quotas), OBJECT(usage, project_usage), WHOLE(whole)));
PAGE_SCHEMA(project_view);

SCHEMA(token_view, FIELDS(FIELD(id), FIELD(project), FIELD(name, NULLABLE),
                          FIELD(sandbox_id, NULLABLE), FIELD(read_only), TIME(created_at),
                          TIME(expires_at), FIELD(token, OPTIONAL), WHOLE(whole)));
PAGE_SCHEMA(token_view);
