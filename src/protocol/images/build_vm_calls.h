/* The calls on a build VM, in which the commands of one stage of a build run. On the wire it is
 * called "bench". docs/protocols.md describes the calls. */
#pragma once

#include "protocol/call.h"
#include "protocol/images/template.h"
#include "protocol/policy/rules.h"
#include "protocol/policy/secret.h"

struct build_vm_open_request {
    const char *project;
    struct sealed_secret_list secrets;
    struct template_images images;
    struct sandbox_size resources;
    struct digest step;     /* the cached disk to start from, or empty for a blank one */
    struct rule_list rules; /* all is denied if there are none */
};

struct build_vm_opened {
    struct uuid build_vm;
};

/* The caller adds a struct call_target to these two. */
struct build_vm_keep_request {
    const char *project;
    struct digest step; /* the key under which the disk is cached */
};

struct build_vm_exported {
    struct digest image; /* an asset with all that differs from the VM's bottom image */
};

MESSAGE(build_vm_open_request);
MESSAGE(build_vm_opened);
MESSAGE(build_vm_keep_request);
MESSAGE(build_vm_exported);

CALL_TYPES(BUILD_VM_OPEN, build_vm_open, build_vm_open_request, build_vm_opened);
CALL_TYPES(BUILD_VM_KEEP, build_vm_keep, build_vm_keep_request, empty);
CALL_TYPES(BUILD_VM_EXPORT, build_vm_export, empty, build_vm_exported);
