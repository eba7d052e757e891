#include "server/control/watch/reports.h"

#include "lib/base/log.h"
#include "protocol/codec/untyped_call.h"
#include "server/control/internal.h"
#include "server/control/records/operation_log.h"
#include "server/control/records/sandbox_status.h"

#define CALL_TIMEOUT_MS 30000

struct observation {
    const char *node;
    const char *sandbox;
    const json_t *report; /* NULL if the node does not have the sandbox */
    /* For the full list: the row's revision before the list was asked for. If it is still that,
     * the list is the later word, even from a node whose revisions were set back. */
    const json_t *revision_before;
};

enum finding {
    FINDING_NONE,
    FINDING_CHANGE,
    FINDING_WORK,
    FINDING_STRAY,
    FINDING_DELETED,  /* a copy of a sandbox that has been deleted */
    FINDING_LEFTOVER, /* one of a sandbox that the database has elsewhere */
    FINDING_RESERVE,  /* the same, but the node that it has gone to has yet to fetch it */
};

static int queue_leftover_delete(struct store *store, const struct sandbox_status *status,
                                 struct error *err)
{
    struct operation_record operation;
    struct backlog backlog;

    if (store_get_backlog(store, status->id.text, &backlog, err) < 0)
        return error_pass(err);
    if (backlog.count == 0 &&
        operation_log_add(store, status, OPERATION_DELETE, NULL, &operation, err) < 0)
        return error_pass(err);
    return FINDING_WORK;
}

static bool says_the_same(const struct sandbox_status *status, const json_t *report)
{
    return json_get_integer(report, "revision", 0) == status->revision &&
           text_equal(json_get_text(report, "state", NULL), sandbox_state_name(status->observed));
}

static bool has_vm(const json_t *report)
{
    const char *state = json_get_text(report, "state", NULL);

    return text_equal(state, "running") || text_equal(state, "paused");
}

/* 1 or 0. Under an older database, the copy may hold a later state than the one to be fetched. */
static int is_reserve(struct store *store, const struct sandbox_status *status,
                      const struct observation *observation, struct error *err)
{
    const char *stored_as = json_get_text(observation->report, "stored_as", NULL);
    struct bucket_copy copy;

    if (!observation->report || has_vm(observation->report) ||
        status->location != LOCATION_BUCKET || !*status->node.text ||
        text_equal(status->node.text, observation->node))
        return 0;
    if (store_get_copy(store, status->id.text, &copy, err) < 0)
        return error_pass(err);
    return !stored_as || text_equal(stored_as, copy.key);
}

/* Of a node on which the database does not have the sandbox. */
static int judge_other_copy(struct store *store, const struct sandbox_status *status,
                            const struct observation *observation, struct error *err)
{
    int reserve = is_reserve(store, status, observation, err);

    if (reserve != 0)
        return reserve < 0 ? reserve : FINDING_RESERVE;
    if (!observation->report)
        return FINDING_NONE;
    return status->observed == SANDBOX_DELETED ? FINDING_DELETED : FINDING_LEFTOVER;
}

/* Only a database that has gone back in time has missed that a sandbox ran after it was stored. */
static int review_location(struct store *store, struct sandbox_status *status, const json_t *report,
                           struct error *err)
{
    const char *stored_as = json_get_text(report, "stored_as", NULL);
    struct bucket_copy copy;

    if (status->location != LOCATION_BOTH)
        return 0;
    if (store_get_copy(store, status->id.text, &copy, err) < 0)
        return error_pass(err);
    if (has_vm(report) || (stored_as && !text_equal(stored_as, copy.key)))
        status->location = LOCATION_NODE;
    return 0;
}

static void lose(struct sandbox_status *status, const struct observation *observation)
{
    sandbox_status_lose(status);
    if (*observation->node)
        sandbox_status_explain(
            status, status->reason,
            "its node no longer has its files; before you delete it, the operator can "
            "look for another copy with `berth orphan ls`");
}

static int write_report(struct store *store, void *context, struct error *err)
{
    const struct observation *observation = context;
    struct sandbox_status status;
    int found = store_get_sandbox_status(store, observation->sandbox, &status, err);

    if (found <= 0)
        return found < 0 ? found : observation->report ? FINDING_STRAY : FINDING_NONE;
    if (*observation->node &&
        (status.observed == SANDBOX_DELETED || !text_equal(status.node.text, observation->node)))
        return judge_other_copy(store, &status, observation, err);
    if (status.location == LOCATION_BUCKET)
        return FINDING_NONE;
    if (status.observed == SANDBOX_DELETED)
        return observation->report ? queue_leftover_delete(store, &status, err) : FINDING_NONE;

    bool was_lost = text_equal(status.reason, REASON_NODE_LOST);
    bool unchanged = observation->revision_before &&
                     json_integer_value(observation->revision_before) == status.revision;
    if (observation->report) {
        if (unchanged && !says_the_same(&status, observation->report))
            status.revision = -1;
        if (!sandbox_status_observe(&status, observation->report))
            return FINDING_NONE;
        if (review_location(store, &status, observation->report, err) < 0 ||
            (status.busy && operation_log_explain_early(store, &status, err) < 0))
            return error_pass(err);
    } else {
        if (!unchanged || status.revision == INT64_MAX || status.desired == SANDBOX_DELETED)
            return FINDING_NONE;
        log_warning("the node no longer has sandbox %s", observation->sandbox);
        if (status.location == LOCATION_BOTH)
            status.location = LOCATION_BUCKET;
        else
            lose(&status, observation);
    }

    /* In case renew_secrets could not store them, or a later change overtook it. */
    auto_json json_t *cause = was_lost ? json_pack("{ss}", "cause", REASON_NODE_LOST) : NULL;
    struct operation_record update;
    if (sandbox_status_save(store, &status, err) < 0 ||
        (was_lost && operation_log_add(store, &status, OPERATION_UPDATE, cause, &update, err) < 0))
        return error_pass(err);
    return was_lost || sandbox_status_needs_restart(&status) ? FINDING_WORK : FINDING_CHANGE;
}

/* A row is on disk before the node hears of its sandbox, and stays after the delete. So a sandbox
 * with no row at all means that the database is new, or older than the node's files. */
static void note_stray(struct control *control, const char *sandbox)
{
    scoped_lock(&control->lock);

    if (json_object_get(control->unknown_sandboxes, sandbox))
        return;
    if (control->node_connector)
        log_warning(
            "the database does not know sandbox %s, so it is left alone; see `berth orphan ls`",
            sandbox);
    else
        log_warning("the database does not know sandbox %s, so it is left alone; restore "
                    "control/berth.db, or shut down and remove node/sandboxes/%s",
                    sandbox, sandbox);
    json_object_set_new(control->unknown_sandboxes, sandbox, json_true());
}

/* For a node that may not be up yet. Takes the arguments. */
static int call_node_link(const struct node_link *node_link, const char *call, json_t *arguments,
                          struct error *err)
{
    auto_json json_t *request = arguments;
    auto_fd int fd = node_client_dial_address(node_link->control, node_link->address, err);

    return fd < 0 ? fd : channel_call(fd, call, request, NULL, CALL_TIMEOUT_MS, err);
}

/* A secret may have been revoked while the node was lost, so this comes before its lease. */
static int renew_secrets(const struct node_link *node_link, const struct sandbox_status *status,
                         struct error *err)
{
    struct operation_record update = {.sandbox = status->id, .kind = OPERATION_UPDATE};
    json_t *secrets = NULL;

    text_set(update.project, sizeof(update.project), status->project);
    if (secrets_for_node(node_link->control->store, &update, NULL, &secrets, err) < 0)
        return error_pass(err);
    return call_node_link(node_link, "sandbox.set_policy",
                          json_pack("{ss so}", "sandbox", status->id.text, "secrets", secrets),
                          err);
}

int reports_remove_leftover(struct control *control, const char *node, const char *sandbox,
                            int64_t revision, struct error *err)
{
    auto_json json_t *arguments = json_pack("{ss ss sI}", "node", node, "sandbox", sandbox,
                                            "if_revision", (json_int_t)revision);

    return node_client_call(control, "sandbox.discard", arguments, NULL, err);
}

/* Most reports say what an operation has recorded, or a create is about to, and need no turn at
 * writing. */
static bool is_old_news(const struct sandbox_status *status, const json_t *report)
{
    return status->observed != SANDBOX_DELETED &&
           (says_the_same(status, report) ||
            (status->busy && status->observed == SANDBOX_CREATING &&
             text_equal(json_get_text(report, "state", NULL), "running")));
}

static int weigh_report(const struct node_link *node_link, struct observation *observation,
                        struct error *err)
{
    struct control *control = node_link->control;
    struct sandbox_status status = {0};

    if (!control->node_connector)
        return store_transact(control->store, TRANSACTION_ESSENTIAL, write_report, observation,
                              err);
    if (store_get_sandbox_status(control->store, observation->sandbox, &status, err) < 0)
        return error_pass(err);

    int reserve = is_reserve(control->store, &status, observation, err);
    if (reserve != 0)
        return reserve < 0 ? reserve : FINDING_RESERVE;
    if (observation->report && text_equal(status.node.text, observation->node)) {
        if (is_old_news(&status, observation->report))
            return FINDING_NONE;
        /* On a full disk they are enforced all the same. */
        if (text_equal(status.reason, REASON_NODE_LOST) && has_vm(observation->report) &&
            renew_secrets(node_link, &status, err) < 0 && err->code != ENOSPC)
            return error_pass(err);
    }
    /* The node outlasts a crash of the database, and does not say it again. */
    return store_transact(control->store, TRANSACTION_DURABLE, write_report, observation, err);
}

static int take_report(const struct node_link *node_link, struct observation *observation,
                       struct error *err)
{
    struct control *control = node_link->control;
    json_t *revision = json_object_get(observation->report, "revision");
    int finding = weigh_report(node_link, observation, err);

    if (finding == FINDING_RESERVE)
        json_object_set_new(node_link->reserves, observation->sandbox,
                            json_deep_copy(observation->report));
    else if (finding >= 0)
        json_object_del(node_link->reserves, observation->sandbox);
    if (finding == FINDING_STRAY)
        note_stray(control, observation->sandbox);
    /* It may be the twin of one that was deleted long ago, so it gets no lease to run on. */
    if (finding == FINDING_STRAY && control->node_connector &&
        text_equal(json_get_text(observation->report, "state", NULL), "running"))
        return call_node_link(node_link, "sandbox.suspend",
                              json_pack("{ss}", "sandbox", observation->sandbox), err);
    if (finding == FINDING_LEFTOVER)
        return call_node_link(
            node_link, "sandbox.discard",
            json_pack("{ss sO*}", "sandbox", observation->sandbox, "if_revision", revision), err);
    if (finding == FINDING_DELETED)
        return call_node_link(node_link, "sandbox.delete",
                              json_pack("{ss sO* sb}", "sandbox", observation->sandbox,
                                        "if_revision", revision, "force", true),
                              err);
    if (finding == FINDING_WORK)
        runner_work(control, observation->sandbox, deadline_after(0));
    if (finding == FINDING_WORK || finding == FINDING_CHANGE)
        change_announce(control, observation->sandbox);
    return finding < 0 ? finding : 0;
}

int reports_take_status(const struct node_link *node_link, const json_t *report, json_t *expected,
                        struct error *err)
{
    struct uuid id;

    if (!uuid_parse(json_get_text(report, "sandbox", NULL), &id))
        return 0;

    struct observation observation = {node_link->id.text, id.text, report,
                                      json_object_get(expected, id.text)};
    int result = take_report(node_link, &observation, err);
    json_object_del(expected, id.text);
    return result;
}

int reports_take_list(const struct node_link *node_link, const json_t *statuses, json_t *expected,
                      struct error *err)
{
    const char *sandbox;
    json_t *value;
    size_t i;

    json_object_clear(node_link->reserves);
    if (!json_is_array(statuses))
        return error_say(err, EPROTO, "the node's list of sandboxes is malformed");
    json_array_foreach (statuses, i, value) {
        if (reports_take_status(node_link, value, expected, err) < 0)
            return error_pass(err);
    }
    json_object_foreach (expected, sandbox, value) {
        if (take_report(node_link, &(struct observation){node_link->id.text, sandbox, NULL, value},
                        err) < 0)
            return error_pass(err);
    }
    return 0;
}

int reports_check_reserves(const struct node_link *node_link, struct error *err)
{
    auto_json json_t *reserves = json_copy(node_link->reserves);
    const char *sandbox;
    json_t *report;

    json_object_foreach (reserves, sandbox, report) {
        if (reports_take_status(node_link, report, NULL, err) < 0 && err->code != EBUSY)
            return error_pass(err);
    }
    return 0;
}
