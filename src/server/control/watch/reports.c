#include "server/control/watch/reports.h"

#include "lib/base/log.h"
#include "server/control/core/changes.h"
#include "server/control/nodes/node_client.h"
#include "server/control/operations/runner.h"
#include "server/control/records/operation_log.h"
#include "server/control/records/sandbox_status.h"
#include "server/control/records/sealed_secrets.h"

/* What one node says about one sandbox. */
struct observation {
    const char *node; /* empty on a lone host */
    const char *sandbox;
    const struct sandbox_report *report; /* NULL if the node does not have the sandbox */
    /* For the full list: the row's revision from before the list was asked for, or NULL. If the row
     * still has that, the list is newer, even from a node whose revisions were set back. */
    const int64_t *revision_before;
};

/* What an observation means, and so what is left to do after its transaction. */
enum finding {
    FINDING_NONE,
    FINDING_CHANGE,
    FINDING_WORK,     /* the sandbox has an operation to do */
    FINDING_UNKNOWN,  /* the database does not know the sandbox */
    FINDING_DELETED,  /* the node has a copy of a sandbox that has been deleted */
    FINDING_LEFTOVER, /* or of a sandbox that the database has elsewhere */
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

static bool says_the_same(const struct sandbox_status *status, const struct sandbox_report *report)
{
    return report->revision == status->revision && report->state == status->observed;
}

/* 1 if the node's copy is a reserve. It is none if it holds another state than the one that is to
 * be fetched, as it may under an older database. */
static int is_reserve(struct store *store, const struct sandbox_status *status,
                      const struct observation *observation, struct error *err)
{
    struct bucket_copy copy;

    if (!observation->report || state_is_live(observation->report->state) ||
        status->location != LOCATION_BUCKET || !*status->node.text ||
        text_equal(status->node.text, observation->node))
        return 0;
    if (store_get_copy(store, status->id.text, &copy, err) < 0)
        return error_pass(err);
    return !observation->report->stored_as || text_equal(observation->report->stored_as, copy.key);
}

/* For a report from a node on which the database does not have the sandbox. */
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

/* A database that has gone back in time may have missed that a sandbox ran after it was copied to
 * the bucket. Then only the node has the present state. */
static int review_location(struct store *store, struct sandbox_status *status,
                           const struct sandbox_report *report, struct error *err)
{
    const char *stored_as = report->stored_as;
    struct bucket_copy copy;

    if (status->location != LOCATION_BOTH)
        return 0;
    if (store_get_copy(store, status->id.text, &copy, err) < 0)
        return error_pass(err);
    if (state_is_live(report->state) || (stored_as && !text_equal(stored_as, copy.key)))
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
        return found < 0 ? found : observation->report ? FINDING_UNKNOWN : FINDING_NONE;
    if (*observation->node &&
        (status.observed == SANDBOX_DELETED || !text_equal(status.node.text, observation->node)))
        return judge_other_copy(store, &status, observation, err);
    if (status.location == LOCATION_BUCKET)
        return FINDING_NONE;
    if (status.observed == SANDBOX_DELETED)
        return observation->report ? queue_leftover_delete(store, &status, err) : FINDING_NONE;

    bool was_lost = text_equal(status.reason, REASON_NODE_LOST);
    bool unchanged =
        observation->revision_before && *observation->revision_before == status.revision;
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

    /* A sandbox whose node was lost gets its secrets again, in case renew_secrets could not store
     * them or a later change overtook it. */
    struct operation_arguments arguments = {.request.lifecycle.cause = REASON_NODE_LOST};
    struct operation_record update;
    if (sandbox_status_save(store, &status, err) < 0 ||
        (was_lost &&
         operation_log_add(store, &status, OPERATION_UPDATE, &arguments, &update, err) < 0))
        return error_pass(err);
    return was_lost || sandbox_status_needs_restart(&status) ? FINDING_WORK : FINDING_CHANGE;
}

/* A row is on disk before the node hears of its sandbox, and stays after the delete. So a sandbox
 * with no row at all means that the database is new, or older than the node's files. */
static void note_unknown(struct control *control, const char *sandbox)
{
    scoped_lock(&control->nodes->lock);

    if (!hash_map_set(&control->nodes->unknown_sandboxes, sandbox, NULL))
        return;
    if (control->cluster)
        log_warning(
            "the database does not know sandbox %s, so it is left alone; see `berth orphan ls`",
            sandbox);
    else
        log_warning("the database does not know sandbox %s, so it is left alone; restore "
                    "control/berth.db, or shut down and remove node/sandboxes/%s",
                    sandbox, sandbox);
}

/* Calls the node at the link's own address, since the link may not be up yet. */
static int call_link(const struct node_link *link, struct rpc rpc, struct error *err)
{
    auto_fd int fd = node_client_dial_address(link->control, link->address, err);

    return fd < 0 ? fd : rpc_call(fd, rpc, QUICK_CALL_TIMEOUT_MS, err);
}

/* A secret may have been revoked while the node was lost, so this comes before the node's lease. */
static int renew_secrets(const struct node_link *link, const struct sandbox_status *status,
                         struct error *err)
{
    auto_arena struct arena arena = {0};
    struct lifecycle_request request = {status->id};

    if (secrets_for_sandbox(link->control->store, status->project, status->id.text, request.rules,
                            &arena, &request.secrets, err) < 0)
        return error_pass(err);
    return call_link(link, rpc_sandbox_set_policy(&request, NULL, NULL), err);
}

/* Most reports say what an operation has recorded, or what a create is about to record. They need
 * no turn at the lock that all replicas' writers share. */
static bool is_old_news(const struct sandbox_status *status, const struct sandbox_report *report)
{
    return status->observed != SANDBOX_DELETED &&
           (says_the_same(status, report) ||
            (status->busy && status->observed == SANDBOX_CREATING &&
             report->state == SANDBOX_RUNNING));
}

/* Returns a finding. */
static int record_in_cluster(const struct node_link *link, struct observation *observation,
                             struct error *err)
{
    const struct sandbox_report *report = observation->report;
    struct store *store = link->control->store;
    struct sandbox_status status = {0};

    if (store_get_sandbox_status(store, observation->sandbox, &status, err) < 0)
        return error_pass(err);

    int reserve = is_reserve(store, &status, observation, err);
    if (reserve != 0)
        return reserve < 0 ? reserve : FINDING_RESERVE;
    if (report && text_equal(status.node.text, observation->node)) {
        if (is_old_news(&status, report))
            return FINDING_NONE;
        /* A node with a full disk enforces the secrets, though it cannot store them. */
        if (text_equal(status.reason, REASON_NODE_LOST) && state_is_live(report->state) &&
            renew_secrets(link, &status, err) < 0 && err->code != ENOSPC)
            return error_pass(err);
    }
    /* This is durable because the node outlasts a crash of the database, and does not repeat it. */
    return store_transact(store, TRANSACTION_DURABLE, write_report, observation, err);
}

struct reserve {
    struct sandbox_report report;
    struct arena arena;
};

static void reserve_free(struct reserve *reserve)
{
    if (reserve)
        arena_free(&reserve->arena);
    free(reserve);
}

void report_source_free(struct report_source *source)
{
    HASH_MAP_FOR_EACH (entry, &source->reserves)
        reserve_free(entry->value);
    hash_map_free(&source->reserves);
}

/* Deals with a cluster's node's copy of a sandbox that does not belong there. */
static int handle_copy(struct report_source *source, const struct sandbox_report *report,
                       int finding, struct error *err)
{
    struct lifecycle_request request = {report->sandbox};

    if (finding == FINDING_RESERVE) {
        struct reserve *reserve = alloc_zeroed(sizeof(*reserve));

        reserve->report = sandbox_report_clone(report, &reserve->arena);
        (void)hash_map_set(&source->reserves, report->sandbox.text, reserve);
        return 0;
    }
    /* An unknown sandbox may be the twin of one that was deleted long ago, so it must not run. */
    if (finding == FINDING_UNKNOWN && report->state == SANDBOX_RUNNING)
        return call_link(source->link, rpc_sandbox_suspend(&request, NULL, NULL), err);

    request.if_revision = some_integer(report->revision);
    if (finding == FINDING_LEFTOVER)
        return call_link(source->link, rpc_sandbox_discard(&request, NULL, NULL), err);
    request.force = true;
    if (finding == FINDING_DELETED)
        return call_link(source->link, rpc_sandbox_delete(&request, NULL, NULL), err);
    return 0;
}

static int observe(struct report_source *source, struct observation observation, struct error *err)
{
    struct control *control = source->link->control;
    int finding = control->cluster ? record_in_cluster(source->link, &observation, err)
                                   : store_transact(control->store, TRANSACTION_ESSENTIAL,
                                                    write_report, &observation, err);

    if (finding < 0)
        return finding;
    if (finding == FINDING_UNKNOWN)
        note_unknown(control, observation.sandbox);
    if (finding == FINDING_WORK)
        runner_work(control, observation.sandbox, deadline_after(0));
    if (finding == FINDING_WORK || finding == FINDING_CHANGE)
        change_announce(control, observation.sandbox);
    if (!control->cluster)
        return 0;
    reserve_free(hash_map_remove(&source->reserves, observation.sandbox));
    return observation.report ? handle_copy(source, observation.report, finding, err) : 0;
}

static int take_report(struct report_source *source, const struct sandbox_report *report,
                       const int64_t *revision_before, struct error *err)
{
    struct observation observation = {source->link->id.text, report->sandbox.text, report,
                                      revision_before};

    return *report->sandbox.text ? observe(source, observation, err) : 0;
}

int reports_take(struct report_source *source, const struct sandbox_report *report,
                 struct error *err)
{
    return take_report(source, report, NULL, err);
}

int reports_take_list(struct report_source *source, struct sandbox_report_list reports,
                      struct sandbox_revision_list expected, struct error *err)
{
    auto_hash_map struct hash_map missing = {0};

    FOR_EACH (sandbox, expected)
        (void)hash_map_set(&missing, sandbox->id.text, &sandbox->revision);
    FOR_EACH (report, reports) {
        if (take_report(source, report, hash_map_remove(&missing, report->sandbox.text), err) < 0)
            return error_pass(err);
    }
    HASH_MAP_FOR_EACH (entry, &missing) {
        if (observe(source,
                    (struct observation){source->link->id.text, entry->key, NULL, entry->value},
                    err) < 0)
            return error_pass(err);
    }
    return 0;
}

/* Each report is taken again, which puts back those that are still reserves. */
int reports_check_reserves(struct report_source *source, struct error *err)
{
    auto_report_source struct report_source before = *source;

    source->reserves = (struct hash_map){0};
    HASH_MAP_FOR_EACH (entry, &before.reserves) {
        const struct reserve *reserve = entry->value;

        if (reports_take(source, &reserve->report, err) < 0 && err->code != EBUSY)
            return error_pass(err);
    }
    return 0;
}
