#include "protocol/images/cache_calls.h"

#include "protocol/images/project_json.h"

static int check_cache_request(void *value, struct arena *arena, struct error *err)
{
    const struct cache_request *request = value;

    if (catalog_check_name("project", request->project, err) < 0)
        return error_pass(err);
    if ((request->layer && !digest_is_valid(request->layer)) ||
        (request->step && !digest_is_valid(request->step)))
        return error_refuse(err, EINVAL, REASON_BAD_VALUE,
                            "digest must be 64 lower-case hex digits");
    return 0;
}

SCHEMA(cache_request, FIELDS(FIELD(project), FIELD(layer, OPTIONAL), FIELD(step, OPTIONAL)),
       .check = check_cache_request);
SCHEMA(cache_presence, FIELDS(FIELD(found)));
SCHEMA(stored_layer, FIELDS(FIELD(layer, REQUIRED)));
SCHEMA(cache_cleared, FIELDS(FIELD(freed_bytes)));
SCHEMA(cache_owner, FIELDS(FIELD(project)), CHECKS_PROJECT(cache_owner));
