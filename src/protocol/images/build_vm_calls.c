#include "protocol/images/build_vm_calls.h"

#include "protocol/images/project_json.h"

SCHEMA(build_vm_open_request,
       FIELDS(FIELD(project), OBJECT(secrets, sealed_secret_list),
              OBJECT(images, template_images, REQUIRED), OBJECT(resources, sandbox_size),
              FIELD(step, OPTIONAL), OBJECT(rules, rule_list, OPTIONAL)),
       CHECKS_PROJECT(build_vm_open_request));

SCHEMA(build_vm_opened, FIELDS(FIELD(build_vm, REQUIRED, .key = "bench")));

SCHEMA(build_vm_keep_request, FIELDS(FIELD(project), FIELD(step, REQUIRED)),
       CHECKS_PROJECT(build_vm_keep_request));

SCHEMA(build_vm_exported, FIELDS(FIELD(image, REQUIRED)));
