#include "protocol/store/build_plan.h"

#include "protocol/codec/schema.h"

SCHEMA(build_size, FIELDS(FIELD(vcpus), FIELD(memory_mib)));
SCHEMA(build_files, FIELDS(FIELD(layer, REQUIRED), FIELD(bytes, .most = INT64_MAX)));
SCHEMA(build_upload, FIELDS(FIELD(hash), OBJECT(files, build_files, REQUIRED)));
SCHEMA(build_plan, FIELDS(FIELD(tags), OBJECT(size, build_size), MAP(uploads, build_upload)));

SCHEMA(build_line, FIELDS(FIELD(timestamp), FIELD(level), FIELD(message)));
WRAPPER_SCHEMA(build_line_list, FIELDS(FIELD_OF(items, SHAPE_LIST, build_line_schema, NULL, 0)));

struct build_upload *build_plan_find_upload(const struct build_plan *plan, const char *hash)
{
    FOR_EACH (upload, plan->uploads) {
        if (text_equal(upload->hash, hash))
            return upload;
    }
    return NULL;
}
