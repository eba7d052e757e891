#include "golden.h"

#include "protocol/images/build_vm_calls.h"
#include "protocol/images/cache_calls.h"
#include "protocol/images/job_options.h"
#include "protocol/images/kernel.h"
#include "protocol/images/oci.h"
#include "protocol/images/template.h"

const struct golden images_goldens[] = {
    GOLDEN("images/kernel", guest_kernel, SAME_BYTES),
    /* Each writer had an order of its own, and what is hashed has sorted keys. */
    GOLDEN("images/template", template, SAME_MEMBERS),
    GOLDEN("images/project_request", project_request, SAME_MEMBERS),
    GOLDEN("images/template_listing", template_listing, SAME_MEMBERS),
    GOLDEN("images/template_find_request", template_find_request, SAME_MEMBERS),
    GOLDEN("images/template_pack_request", template_pack_request, SAME_MEMBERS),
    GOLDEN("images/template_add_request", template_add_request, SAME_MEMBERS),
    GOLDEN("images/template_delete_request", template_delete_request, SAME_MEMBERS),
    GOLDEN("images/cache_request", cache_request, SAME_MEMBERS),
    GOLDEN("images/cache_presence", cache_presence, SAME_MEMBERS),
    GOLDEN("images/stored_layer", stored_layer, SAME_MEMBERS),
    GOLDEN("images/cache_cleared", cache_cleared, SAME_MEMBERS),
    GOLDEN("images/cache_owner", cache_owner, SAME_MEMBERS),
    GOLDEN("images/build_vm_open_request", build_vm_open_request, SAME_MEMBERS),
    GOLDEN("images/build_vm_opened", build_vm_opened, SAME_MEMBERS),
    GOLDEN("images/build_vm_keep_request", build_vm_keep_request, SAME_MEMBERS),
    GOLDEN("images/build_vm_exported", build_vm_exported, SAME_MEMBERS),
    GOLDEN("images/registry_logins", registry_logins, SAME_BYTES),
    GOLDEN("images/oci_config", oci_config, SAME_BYTES),
    GOLDEN("images/oci_manifest", oci_manifest, DECODES),
    GOLDEN("images/registry_token", registry_token, DECODES),
    {0},
};
