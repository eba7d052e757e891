#include "server/control/cluster/relocation.h"

#include "lib/base/log.h"
#include "protocol/reasons.h"
#include "server/control/cluster/copies.h"
#include "server/control/cluster/liveness.h"
#include "server/control/cluster/lost_nodes.h"
#include "server/control/cluster/placement.h"
#include "server/control/nodes/node_client.h"
#include "server/control/records/sandbox_status.h"
#include "server/control/records/sealed_secrets.h"
#include "server/store/settings.h"
#include "server/store/snapshots.h"

/* How long an operation waits for a node that this replica cannot reach and others keep alive. */
#define REACH_PATIENCE_MS (5 * 60 * 1000)

/* A change of a sandbox's node and location, which is made only if its job is still this replica's.
 */
struct move {
    const struct job *job;
    struct uuid node;
    enum state_location location;
    const struct bucket_copy *fallback;  /* an older state, in place of that on a lost node */
    const struct sandbox_report *report; /* of the node that has fetched it */
};

static int fall_back(struct store *store, struct sandbox_status *status,
                     const struct bucket_copy *copy, struct error *err)
{
    char time[TIMESTAMP_SIZE];

    clock_format(copy->at_ms, time);
    auto_free char *message =
        text_format("its node was lost, so it went back to its state of %s, which was %lld s old",
                    time, (long long)((clock_wall_ms() - copy->at_ms) / 1000));
    status->observed = SANDBOX_SUSPENDED;
    sandbox_status_explain(status, REASON_RECOVERED, message);
    return copies_replace(store, status->id.text, copy, err);
}

/* Until the move is committed, a snapshot that the operation does not name can be deleted. */
static int check_fallback(struct store *store, const struct move *move, struct error *err)
{
    const char *key = move->fallback->key;
    struct uuid newest = {0};

    if (*move->job->operation.snapshot.text || !text_starts_with(key, SNAPSHOT_KEY_PREFIX))
        return 0;
    if (store_find_copied_snapshot(store, move->job->operation.sandbox.text, &newest, err) < 0)
        return error_pass(err);
    return text_equal(newest.text, key + strlen(SNAPSHOT_KEY_PREFIX))
               ? 0
               : error_say(err, ESTALE, "its snapshots have changed");
}

static int write_move(struct store *store, void *context, struct error *err)
{
    const struct move *move = context;
    struct sandbox_status status;

    if (operation_log_check_owner(store, move->job, &status, err) < 0)
        return error_pass(err);
    if (move->job->leaves_lost_node) {
        int lost = lost_node_check(store, status.node.text, err);
        if (lost <= 0)
            return lost < 0 ? lost : error_say(err, ESTALE, "its node is back");
    }
    if (move->fallback && (check_fallback(store, move, err) < 0 ||
                           fall_back(store, &status, move->fallback, err) < 0))
        return error_pass(err);
    if (move->location == LOCATION_BUCKET || !text_equal(move->node.text, status.node.text))
        status.revision = 0;
    status.node = move->node;
    status.location = move->location;
    if (move->report)
        sandbox_status_arrive(&status, move->report);
    return sandbox_status_save(store, &status, err);
}

static int move_to(struct control *control, struct job *job, struct move move, struct error *err)
{
    move.job = job;
    int result = commit_durably(control, write_move, &move, err);

    job->leaves_lost_node = false;
    if (result >= 0)
        job->node = move.node;
    return result;
}

/* A failure to find a node fails the job, but a failure of the store does not. */
static int failed(struct error *err)
{
    return error_is(err, REASON_STORE_UNAVAILABLE) ? error_pass(err) : RELOCATION_FAILED;
}

static int give_up(const char *reason, const char *why, struct error *err)
{
    (void)error_refuse(err, EAGAIN, reason, "%s; try again", why);
    return RELOCATION_FAILED;
}

static int read_sandbox(struct control *control, const struct job *job, struct sandbox_record *ret,
                        struct error *err)
{
    return store_get_sandbox(control->store, job->operation.project, job->operation.sandbox.text,
                             ret, err);
}

static int place_new(struct control *control, struct job *job, struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};
    auto_snapshot_record struct snapshot_record snapshot = {0};
    struct uuid node;

    if (read_sandbox(control, job, &sandbox, err) < 0 ||
        store_get_snapshot(control->store, job->operation.snapshot.text, &snapshot, NULL, err) < 0)
        return error_pass(err);
    if (placement_for_sandbox(control, &sandbox, *snapshot.id.text ? &snapshot : NULL, &node, err) <
        0)
        return failed(err);
    return move_to(control, job, (struct move){.node = node}, err) < 0 ? error_pass(err)
                                                                       : RELOCATION_CALL;
}

static void prepare_fetch(struct job *job, const struct bucket_copy *copy,
                          const struct inherited_settings *inherited)
{
    struct create_request *fetch = ARENA_NEW(&job->fetch_arena, struct create_request);

    *fetch = (struct create_request){
        .project = job->operation.project,
        .identity = {uuid_short(job->operation.sandbox.text), inherited->env}};
    /* No rules are a closed network, and must replace any that the copy has. */
    fetch->lifecycle.rules = inherited->rules.items ? inherited->rules : NO_RULES;
    if (text_starts_with(copy->key, SNAPSHOT_KEY_PREFIX))
        fetch->lifecycle.snapshot = id_of_text(copy->key + strlen(SNAPSHOT_KEY_PREFIX));
    else
        fetch->key = arena_text(&job->fetch_arena, copy->key);
    job->fetch = fetch;
}

static int plan_fetch(struct control *control, struct job *job, const struct sandbox_status *status,
                      struct error *err)
{
    enum operation_kind kind = job->operation.kind;
    auto_sandbox_record struct sandbox_record sandbox = {0};
    struct inherited_settings inherited = {0};
    struct bucket_copy copy;
    struct uuid node;

    if (read_sandbox(control, job, &sandbox, err) < 0 ||
        store_get_copy(control->store, status->id.text, &copy, err) < 0 ||
        store_get_inherited(control->store, status->id.text, &job->fetch_arena, &inherited, err) <
            0)
        return error_pass(err);

    bool drops_memory = job->arguments.request.lifecycle.cold ||
                        (operation_moves(kind) && operation_goal(kind) == SANDBOX_STOPPED);
    struct need need = {sandbox.effective.memory_mib, sandbox.template_digest,
                        drops_memory ? NULL : copy.host_class, status->node.text,
                        .runs = operation_moves(kind) && operation_goal(kind) == SANDBOX_RUNNING};
    if (placement_choose(control, &need, &node, err) < 0)
        return failed(err);
    if (status->location == LOCATION_BOTH && text_equal(node.text, status->node.text))
        return RELOCATION_CALL;
    if (move_to(control, job, (struct move){.node = node, .location = LOCATION_BUCKET}, err) < 0)
        return error_pass(err);
    if (status->location == LOCATION_BOTH) {
        job->source = status->node;
        job->source_revision = status->revision;
    }

    prepare_fetch(job, &copy, &inherited);
    return RELOCATION_FETCH;
}

static int plan_without_node(struct control *control, struct job *job, enum operation_kind kind,
                             const struct sandbox_status *status, struct error *err)
{
    bool recovers = flag_or(job->arguments.recover, false) || kind == OPERATION_ROLLBACK;
    int lost = lost_node_check(control->store, status->node.text, err);
    struct bucket_copy copy = {0};

    /* An update may be a secret's revocation, which nothing else would deliver. */
    if (lost == 0 && kind != OPERATION_CREATE && kind != OPERATION_UPDATE &&
        clock_wall_ms() - job->operation.started_at_ms >
            REACH_PATIENCE_MS + 2 * control->cluster->lease_ms)
        return give_up(REASON_NODE_UNAVAILABLE, "its node cannot be reached from this replica",
                       err);
    if (lost <= 0)
        return lost < 0 ? lost : RELOCATION_WAIT;
    job->leaves_lost_node = true;
    if (kind == OPERATION_DELETE || kind == OPERATION_CREATE)
        return move_to(control, job, (struct move){0}, err) < 0 ? error_pass(err)
               : kind == OPERATION_DELETE                       ? RELOCATION_DONE
                                                                : place_new(control, job, err);

    int found = recovers ? lost_node_find_fallback(control->store, status->id.text,
                                                   job->operation.snapshot.text, &copy, err)
                         : 0;
    if (found == 0) {
        job->leaves_lost_node = false;
        (void)error_refuse(err, EBUSY, REASON_NODE_LOST, "%s",
                           *status->message ? status->message : "its node is lost");
        return RELOCATION_FAILED;
    }
    if (found < 0 ||
        move_to(control, job, (struct move){.location = LOCATION_BUCKET, .fallback = &copy}, err) <
            0)
        return error_pass(err);
    log_warning("sandbox %s leaves its lost node for an older state", status->id.text);
    return RELOCATION_WAIT;
}

/* Only the node that took a snapshot has it until it is in the bucket. */
static int await_snapshot(struct control *control, const struct job *job, struct error *err)
{
    auto_snapshot_record struct snapshot_record snapshot = {0};

    if (store_get_snapshot(control->store, job->operation.snapshot.text, &snapshot, NULL, err) < 0)
        return error_pass(err);
    if (snapshot.copied_at_ms || text_equal(snapshot.node.text, job->node.text))
        return RELOCATION_CALL;
    return node_link_is_up(control, snapshot.node.text)
               ? give_up(REASON_BUCKET_UNAVAILABLE, "the snapshot is not in the bucket yet", err)
               : give_up(REASON_NODE_UNAVAILABLE,
                         "only a node that does not answer has the snapshot", err);
}

static bool changes_state(const struct job *job, const struct sandbox_status *status)
{
    enum operation_kind kind = job->operation.kind;

    return kind == OPERATION_ROLLBACK ||
           (operation_moves(kind) && operation_goal(kind) != status->observed);
}

static int plan_from_copy(struct control *control, struct job *job, enum operation_kind kind,
                          const struct sandbox_status *status, struct error *err)
{
    bool is_there =
        status->location == LOCATION_BOTH && node_link_is_up(control, status->node.text);

    /* These need no node, since a later fetch gets the rules and secrets as they are by then. */
    if ((kind == OPERATION_DELETE || kind == OPERATION_UPDATE) && !is_there)
        return move_to(control, job, (struct move){.location = LOCATION_BUCKET}, err) < 0
                   ? error_pass(err)
                   : RELOCATION_DONE;
    if (is_there && (kind == OPERATION_DELETE || !changes_state(job, status)))
        return RELOCATION_CALL;

    int relocation =
        job->has_arrived && is_there ? RELOCATION_CALL : plan_fetch(control, job, status, err);
    if (relocation != RELOCATION_CALL)
        return relocation;
    job->had_copy = true;
    return move_to(control, job, (struct move){.node = status->node}, err) < 0 ? error_pass(err)
                                                                               : RELOCATION_CALL;
}

static int plan_unplaced(enum operation_kind kind, struct error *err)
{
    (void)error_refuse(err, ENOENT, REASON_SANDBOX_NOT_FOUND, "the sandbox is on no node");
    return kind == OPERATION_DELETE ? RELOCATION_DONE : RELOCATION_FAILED;
}

int relocation_plan(struct control *control, struct job *job, enum operation_kind kind,
                    struct error *err)
{
    struct sandbox_status status;
    int relocation = RELOCATION_CALL;

    job->fetch = NULL;
    arena_free(&job->fetch_arena);
    job->had_copy = false;
    if (!text_equal(liveness_self(control->cluster, NULL).text, job->worker.text))
        return error_say(err, ESTALE, "this replica has begun anew");
    if (operation_log_check_owner(control->store, job, &status, err) < 0)
        return error_pass(err);
    job->node = status.node;

    if (text_equal(job_cause(job), CAUSE_RELOCATION) &&
        (status.location == LOCATION_NODE || changes_state(job, &status) ||
         (status.location == LOCATION_BOTH && node_link_is_up(control, job->node.text))))
        return RELOCATION_DONE;
    if (status.location != LOCATION_NODE)
        relocation = plan_from_copy(control, job, kind, &status, err);
    else if (!*job->node.text && kind == OPERATION_CREATE)
        relocation = place_new(control, job, err);
    else if (!*job->node.text)
        relocation = plan_unplaced(kind, err);
    else if (!node_link_is_up(control, job->node.text))
        relocation = plan_without_node(control, job, kind, &status, err);
    return relocation == RELOCATION_CALL && kind == OPERATION_ROLLBACK
               ? await_snapshot(control, job, err)
               : relocation;
}

int relocation_discard(struct control *control, const char *node, const struct uuid *sandbox,
                       int64_t revision, struct error *err)
{
    struct lifecycle_request request = {*sandbox, .if_revision = some_integer(revision)};

    return node_client_call(control, node, rpc_sandbox_discard(&request, NULL, NULL),
                            QUICK_CALL_TIMEOUT_MS, err);
}

int relocation_arrive(struct control *control, struct job *job, const struct sandbox_report *report,
                      struct error *err)
{
    const struct operation_record *operation = &job->operation;
    struct lifecycle_request policy = {operation->sandbox, .rules = job->fetch->lifecycle.rules};
    /* A snapshot can be deleted, so it does not count as the sandbox's own copy. */
    enum state_location location = job->fetch->key ? LOCATION_BOTH : LOCATION_NODE;
    auto_arena struct arena arena = {0};

    if (secrets_for_sandbox(control->store, operation->project, operation->sandbox.text,
                            policy.rules, &arena, &policy.secrets, err) < 0)
        return error_pass(err);

    struct call_scope scope = relocation_scope(control, job);
    struct rpc rpc =
        rpc_with(rpc_sandbox_set_policy(&policy, NULL, NULL), call_scope_message(&scope));
    if (node_client_call(control, job->node.text, rpc, QUICK_CALL_TIMEOUT_MS, err) < 0 ||
        move_to(control, job, (struct move){NULL, job->node, location, .report = report}, err) < 0)
        return error_pass(err);
    job->has_arrived = true;
    if (!text_equal(job->source.text, job->node.text) && node_link_is_up(control, job->source.text))
        (void)relocation_discard(control, job->source.text, &operation->sandbox,
                                 job->source_revision, err);
    job->source = (struct uuid){0};
    return 0;
}

/* An arrival, or an earlier retreat, may have been committed though its answer was lost. */
static int write_retreat(struct store *store, void *context, struct error *err)
{
    const struct job *job = context;
    struct sandbox_status status;

    if (operation_log_check_owner(store, job, &status, err) < 0)
        return error_pass(err);
    if (status.location != LOCATION_BUCKET)
        return 0;
    status.node = job->source;
    status.revision = job->source_revision;
    status.location = LOCATION_BOTH;
    return sandbox_status_save(store, &status, err);
}

int relocation_retreat(struct control *control, struct job *job, struct error *err)
{
    if (*job->source.text && commit_durably(control, write_retreat, job, err) < 0)
        return error_pass(err);
    job->source = (struct uuid){0};
    return 0;
}

bool relocation_turn_back(struct control *control, struct job *job)
{
    enum operation_kind kind = job->operation.kind;
    bool is_unchanged =
        job->had_copy && kind != OPERATION_ROLLBACK && !job->arguments.request.lifecycle.cold;
    struct error ignored;

    (void)node_client_refresh(control, job->node.text, &ignored);
    job->has_arrived = false;
    if (kind == OPERATION_CREATE)
        return move_to(control, job, (struct move){0}, &ignored) == 0;
    return is_unchanged &&
           move_to(control, job, (struct move){NULL, job->node, LOCATION_BOTH}, &ignored) == 0;
}

struct call_scope relocation_scope(struct control *control, const struct job *job)
{
    int64_t until;
    bool is_current = text_equal(liveness_self(control->cluster, &until).text, job->worker.text);

    scoped_lock(&control->nodes->lock);
    const struct node_link *link = node_link_find(control->nodes, job->node.text);
    return (struct call_scope){
        .valid_until_ms =
            some_integer(link && is_current ? link->info.clock_ms + until - link->heard_at : 0)};
}
