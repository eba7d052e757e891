#include "protocol/images/template_calls.h"

#include "protocol/images/project_json.h"

SCHEMA(project_request, FIELDS(PROJECT_FIELD), CHECKS_PROJECT(project_request));

SCHEMA(template_listing, FIELDS(LIST(templates, template, REQUIRED)));

SCHEMA(template_find_request, FIELDS(PROJECT_FIELD, FIELD(reference), FIELD(fresh, OPTIONAL)),
       CHECKS_PROJECT(template_find_request));

SCHEMA(image_layer,
       FIELDS(FIELD(digest, REQUIRED), FIELD(size, OPTIONAL), FIELD(diff_id, OPTIONAL)));

SCHEMA(template_pack_request, FIELDS(PROJECT_FIELD, LIST(layers, image_layer)),
       CHECKS_PROJECT(template_pack_request));

SCHEMA(template_add_request, FIELDS(PROJECT_FIELD, OBJECT(template, template, REQUIRED)),
       CHECKS_PROJECT(template_add_request));

SCHEMA(template_delete_request, FIELDS(PROJECT_FIELD, FIELD(name), FIELD(tag, OPTIONAL)),
       CHECKS_PROJECT(template_delete_request));
