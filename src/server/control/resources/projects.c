/* Projects and their quotas. */
#include "server/control/resources/access.h"

#include <ctype.h>

#include "protocol/images/cache_calls.h"
#include "server/control/nodes/node_client.h"
#include "server/control/records/quotas.h"
#include "server/control/resources/templates.h"
#include "server/store/revocations.h"

int control_enter_project(struct control *control, struct caller *caller, const char *name,
                          struct error *err)
{
    if (text_equal(name, caller->project))
        return 0;
    if (!caller->is_operator)
        return error_refuse(err, EACCES, REASON_FORBIDDEN, "the token is for the project %s",
                            caller->project);
    if (require_project(control->store, name, err) < 0)
        return error_pass(err);
    text_set(caller->project, sizeof(caller->project), name);
    return 0;
}

struct project {
    const char *name;
    const struct quotas *quotas;
};

static int write_project(struct store *store, void *context, struct error *err)
{
    const struct project *project = context;

    return store_put_project(store, project->name, project->quotas, err);
}

int control_put_project(struct control *control, const char *name, const struct quotas *quotas,
                        struct error *err)
{
    /* A project's name is also the name of a folder on each node. */
    if (!isalnum((unsigned char)*name) || strlen(name) >= PROJECT_SIZE ||
        name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_")])
        return error_refuse(err, EINVAL, REASON_BAD_VALUE,
                            "name must be 1 to %d lower-case letters, digits, - and _",
                            PROJECT_SIZE - 1);
    if (commit_durably(control, write_project, &(struct project){name, quotas}, err) < 0)
        return error_pass(err);
    if (quotas->disk_mib.is_set)
        control_measure_templates(control, name);
    return 0;
}

int control_list_projects(struct control *control, struct arena *arena, struct project_list *ret,
                          struct error *err)
{
    struct project_list stored = {0};
    bool has_default = false;

    if (store_list_projects(control->store, arena, &stored, err) < 0)
        return error_pass(err);
    FOR_EACH (project, stored)
        has_default |= text_equal(project->name, DEFAULT_PROJECT);
    *ret = (struct project_list){0};
    if (!has_default)
        LIST_ADD(arena, ret, {DEFAULT_PROJECT});
    FOR_EACH (project, stored)
        LIST_ADD(arena, ret, *project);
    FOR_EACH (project, *ret) {
        if (store_measure_project(control->store, project->name, &project->usage, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int refuse_in_use(const char *what, struct error *err)
{
    return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                        "the project still has %s; delete those first", what);
}

static int check_empty(struct store *store, const char *name, struct error *err)
{
    struct project_usage usage = {0};

    if (store_measure_project(store, name, &usage, err) < 0)
        return error_pass(err);
    if (usage.sandboxes || usage.snapshots || usage.volume_mib)
        return refuse_in_use("sandboxes, snapshots or volumes", err);
    return 0;
}

static int erase_project(struct store *store, void *name, struct error *err)
{
    if (check_empty(store, name, err) < 0 || store_note_revocation(store, name, err) < 0)
        return error_pass(err);
    return store_remove_project(store, name, err);
}

int control_delete_project(struct control *control, const char *name, struct error *err)
{
    struct caller member = {.is_operator = true};
    auto_arena struct arena arena = {0};
    struct template_list templates = {0};

    if (text_equal(name, DEFAULT_PROJECT))
        return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                            "the default project cannot be deleted");
    if (control_enter_project(control, &member, name, err) < 0 ||
        control_list_templates(control, &member, &arena, &templates, err) < 0)
        return error_pass(err);
    FOR_EACH (template, templates) {
        if (!text_equal(template->name, DEFAULT_TEMPLATE))
            return refuse_in_use("templates", err);
    }
    /* What the nodes have of the project must not pass to a later one of the same name. */
    if (check_empty(control->store, name, err) < 0 ||
        node_client_call_all(control, rpc_project_forget(&(struct cache_owner){name}, NULL, NULL),
                             err) < 0)
        return error_pass(err);
    if (control_delete_template(control, &member, DEFAULT_TEMPLATE, NULL, err) < 0 &&
        err->code != ENOENT)
        return error_pass(err);
    return commit_durably(control, erase_project, (void *)name, err);
}
