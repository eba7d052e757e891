#include "server/control/records/quotas.h"

#include "protocol/images/names.h"
#include "protocol/reasons.h"
#include "server/store/projects.h"

int require_project(struct store *store, const char *name, struct error *err)
{
    int found = store_get_project(store, name, &(struct project_record){0}, err);

    if (found == 0 && !text_equal(name, DEFAULT_PROJECT))
        return error_refuse(err, ENOENT, REASON_PROJECT_NOT_FOUND,
                            "there is no project %.64s; `berth project set` makes one", name);
    return found < 0 ? found : 0;
}

int quota_check(struct store *store, const char *project, struct project_usage more,
                struct error *err)
{
    struct project_record found = {0};
    struct project_usage usage = {0};
    bool is_measured = false;

    if (store_get_project(store, project, &found, err) < 0)
        return error_pass(err);

#define QUOTA(member) {#member, found.quotas.member, &usage.member, more.member}
    const struct {
        const char *name;
        struct optional_integer limit;
        const int64_t *used;
        int64_t more;
    } quotas[] = {QUOTA(sandboxes), QUOTA(memory_mib), QUOTA(snapshots), QUOTA(volume_mib),
                  QUOTA(disk_mib)};

    for (size_t i = 0; i < COUNT_OF(quotas); i++) {
        if (!quotas[i].limit.is_set || !quotas[i].more)
            continue;
        if (!is_measured && store_measure_project(store, project, &usage, err) < 0)
            return error_pass(err);
        is_measured = true;
        if (*quotas[i].used + quotas[i].more > quotas[i].limit.value)
            return error_refuse(
                err, EDQUOT, REASON_OVER_QUOTA,
                "the project's quota of %s is %lld, and it has %lld; delete something, "
                "or ask the operator for more",
                quotas[i].name, (long long)quotas[i].limit.value, (long long)*quotas[i].used);
    }
    return 0;
}
