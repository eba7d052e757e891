/* The calls that read and change a project's templates. docs/protocols.md describes them. */
#pragma once

#include "protocol/call.h"
#include "protocol/images/template.h"

/* The request of a call that needs only a project. */
struct project_request {
    const char *project;
};

struct template_listing {
    struct template_list templates; /* by name and tag */
};

struct template_find_request {
    const char *project;
    const char *reference; /* NAME, NAME:TAG or NAME@sha256:PREFIX */
    bool fresh;            /* ask the bucket, however recent the node's copy is */
};

/* A layer in the project's cache. */
struct image_layer {
    struct digest digest;  /* of the file, which may be compressed */
    int64_t size;          /* of the file, or 0 if that is not known */
    struct digest diff_id; /* of the tar archive in it, or empty */
};

struct image_layer_list {
    LIST_MEMBERS(struct image_layer);
};

struct template_pack_request {
    const char *project;
    struct image_layer_list layers;
};

struct template_add_request {
    const char *project;
    struct template template;
};

struct template_delete_request {
    const char *project, *name;
    const char *tag; /* or NULL for all */
};

MESSAGE(project_request);
MESSAGE(template_listing);
MESSAGE(template_find_request);
MESSAGE(image_layer);
MESSAGE(template_pack_request);
MESSAGE(template_add_request);
MESSAGE(template_delete_request);

CALL_TYPES(TEMPLATE_LIST, template_list, project_request, template_listing);
CALL_TYPES(TEMPLATE_FIND, template_find, template_find_request, template);
/* The reply has only images, layers and under_layers. */
CALL_TYPES(TEMPLATE_PACK, template_pack, template_pack_request, template);
CALL_TYPES(TEMPLATE_ADD, template_add, template_add_request, template);
CALL_TYPES(TEMPLATE_DELETE, template_delete, template_delete_request, empty);
