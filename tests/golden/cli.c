#include "golden.h"

#include "protocol/cli/docker.h"
#include "protocol/cli/mcp.h"
#include "protocol/cli/version.h"
#include "protocol/cli/workspace.h"

const struct golden cli_goldens[] = {
    GOLDEN("cli/commits", commits_record, SAME_BYTES),
    GOLDEN("cli/docker_config", docker_config, DECODES),
    GOLDEN("cli/docker_helper_answer", docker_helper_answer, DECODES),
    GOLDEN("cli/docker_saved_images", docker_saved_images, DECODES),
    GOLDEN("cli/inventory", inventory_record, SAME_BYTES),
    GOLDEN("cli/mcp_reply", mcp_reply, SAME_BYTES),
    GOLDEN("cli/pull_journal", pull_journal, SAME_BYTES),
    GOLDEN("cli/sandbox_syncs", sandbox_syncs, SAME_BYTES),
    /* A sync, its copies and a migrated one each had their members in another order. */
    GOLDEN("cli/sync", sync_record, SAME_MEMBERS),
    GOLDEN("cli/version", version_view, SAME_BYTES),
    GOLDEN("cli/workspace", workspace_record, SAME_BYTES),
    GOLDEN("cli/workspace_label", workspace_label, SAME_BYTES),
    {0},
};
