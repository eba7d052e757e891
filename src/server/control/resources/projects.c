#include <ctype.h>

#include "lib/image/catalog.h"
#include "protocol/reasons.h"
#include "server/control/internal.h"
#include "server/control/resources/access.h"
#include "server/control/resources/templates.h"
#include "server/store/revocations.h"

int require_project(struct store *store, const char *name, struct error *err)
{
    auto_json json_t *found = NULL;

    if (store_list_projects(store, name, &found, err) < 0)
        return error_pass(err);
    if (!json_array_size(found) && !text_equal(name, DEFAULT_PROJECT))
        return error_refuse(err, ENOENT, REASON_PROJECT_NOT_FOUND,
                            "there is no project %.64s; `berth project set` makes one", name);
    return 0;
}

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

int quota_check(struct store *store, const char *project, const char *quota, int64_t more,
                struct error *err)
{
    auto_json json_t *found = NULL;
    auto_json json_t *usage = NULL;

    if (store_list_projects(store, project, &found, err) < 0)
        return error_pass(err);

    int64_t limit =
        json_get_integer(json_object_get(json_array_get(found, 0), "quotas"), quota, -1);
    if (limit < 0)
        return 0;
    if (store_measure_project(store, project, &usage, err) < 0)
        return error_pass(err);
    if (json_get_integer(usage, quota, 0) + more > limit)
        return error_refuse(err, EDQUOT, REASON_OVER_QUOTA,
                            "the project's quota of %s is %lld, and it has %lld; delete something, "
                            "or ask the operator for more",
                            quota, (long long)limit, (long long)json_get_integer(usage, quota, 0));
    return 0;
}

struct project {
    const char *name;
    const json_t *quotas;
};

static int write_project(struct store *store, void *context, struct error *err)
{
    const struct project *project = context;

    return store_put_project(store, project->name, project->quotas, err);
}

int control_put_project(struct control *control, const char *name, const json_t *quotas,
                        struct error *err)
{
    /* A name is a folder's too. */
    if (!isalnum((unsigned char)*name) || strlen(name) >= PROJECT_SIZE ||
        name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_")])
        return error_refuse(err, EINVAL, REASON_BAD_VALUE,
                            "name must be 1 to %d lower-case letters, digits, - and _",
                            PROJECT_SIZE - 1);
    if (commit_durably(control, write_project, &(struct project){name, quotas}, err) < 0)
        return error_pass(err);
    if (json_object_get(quotas, "disk_mib"))
        control_measure_templates(control, name);
    return 0;
}

int control_list_projects(struct control *control, json_t **ret, struct error *err)
{
    auto_json json_t *projects = NULL;
    auto_json json_t *stored_default = NULL;
    json_t *project;
    size_t index;

    if (store_list_projects(control->store, NULL, &projects, err) < 0 ||
        store_list_projects(control->store, DEFAULT_PROJECT, &stored_default, err) < 0)
        return error_pass(err);
    if (!json_array_size(stored_default))
        json_array_insert_new(projects, 0,
                              json_pack("{ss s{}}", "name", DEFAULT_PROJECT, "quotas"));
    json_array_foreach (projects, index, project) {
        json_t *usage = NULL;

        if (store_measure_project(control->store, json_get_text(project, "name", ""), &usage, err) <
            0)
            return error_pass(err);
        json_object_set_new(project, "usage", usage);
    }
    *ret = take_pointer(projects);
    return 0;
}

static int refuse_in_use(const char *what, struct error *err)
{
    return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                        "the project still has %s; delete those first", what);
}

static int check_empty(struct store *store, const char *name, struct error *err)
{
    auto_json json_t *usage = NULL;

    if (store_measure_project(store, name, &usage, err) < 0)
        return error_pass(err);
    if (json_get_integer(usage, "sandboxes", 0) || json_get_integer(usage, "snapshots", 0) ||
        json_get_integer(usage, "volume_mib", 0))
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
    auto_json json_t *templates = NULL;

    if (text_equal(name, DEFAULT_PROJECT))
        return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                            "the default project cannot be deleted");
    if (control_enter_project(control, &member, name, err) < 0 ||
        control_list_templates(control, &member, &templates, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < json_array_size(templates); i++) {
        if (!text_equal(json_get_text(json_array_get(templates, i), "name", NULL),
                        DEFAULT_TEMPLATE))
            return refuse_in_use("templates", err);
    }
    /* What the node has of it must not pass to a later project of this name. */
    auto_json json_t *arguments = json_pack("{ss}", "project", name);
    if (check_empty(control->store, name, err) < 0 ||
        node_client_call_all(control, "project.forget", arguments, SLOW_CALL_TIMEOUT_MS, NULL,
                             err) < 0)
        return error_pass(err);
    if (control_delete_template(control, &member, DEFAULT_TEMPLATE, NULL, err) < 0 &&
        err->code != ENOENT)
        return error_pass(err);
    return commit_durably(control, erase_project, (void *)name, err);
}
