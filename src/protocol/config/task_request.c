#include "protocol/config/task_request.h"

#include "protocol/codec/schema.h"

static const char *const kinds[] = {
    "lone_node",      "cluster_node", "try_vmm",       "check_bucket",  "publish",
    "encrypt_bucket", "api",          "copy_database", "node_listener", NULL};
static const char *const publishings[] = {"first", "kernel", "rebuilt", "all", NULL};

static int check_request(void *value, struct arena *arena, struct error *err)
{
    const struct task_request *request = value;

    if ((request->kind == TASK_TRY_VMM && !request->vmm) ||
        (request->kind == TASK_API && !request->token) ||
        (request->kind == TASK_COPY_DATABASE && !*request->node.text))
        return error_refuse(err, EINVAL, REASON_BAD_VALUE, "the task %s lacks its argument",
                            kinds[request->kind]);
    return 0;
}

SCHEMA(task_request,
       FIELDS(ENUM(kind, kinds, REQUIRED), FIELD(parent, REQUIRED),
              POINTER(vmm, vmm_build, OPTIONAL), ENUM(publishing, publishings),
              FIELD(trusts_bucket, OPTIONAL), FIELD(token, OPTIONAL), FIELD(node, OPTIONAL)),
       .check = check_request);
