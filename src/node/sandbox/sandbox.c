#include "node/sandbox/sandbox.h"

#include <search.h>

#include "node/pool/pins.h"

/* The upper bits of a revision are a generation, which rises at each start of the node. */
#define GENERATION_FILE "generation.json"
#define GENERATION_SHIFT 30
#define SEIZE_PATIENCE_MS 2000

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    void *by_id;
    TAILQ_HEAD(revision_order, sandbox) by_revision;
    int64_t revision;
} table = {.lock = PTHREAD_MUTEX_INITIALIZER,
           .by_revision = TAILQ_HEAD_INITIALIZER(table.by_revision)};

int sandbox_table_start(const struct node *node, struct error *err)
{
    struct node_generation stored = {0};
    struct error ignored;

    /* The generation follows both the file and the clock, since a full disk may keep the file from
     * being written, and the clock may be set back. */
    if (document_read(node->dir, GENERATION_FILE, NULL, node_generation_target(&stored), err) ==
        -EPROTONOSUPPORT)
        return error_pass(err);
    if (++stored.generation < clock_wall_ms() / 1000)
        stored.generation = clock_wall_ms() / 1000;
    (void)document_write(node->dir, GENERATION_FILE, node_generation_message(&stored),
                         SURVIVES_POWER_CUT, &ignored);

    table.revision = stored.generation << GENERATION_SHIFT;
    condition_init(&table.changed);
    return 0;
}

/* The id is the first member, so an id can stand for a sandbox in a search. */
static int compare_ids(const void *a, const void *b)
{
    return strcmp(((const struct uuid *)a)->text, ((const struct uuid *)b)->text);
}

static struct sandbox *find_or_add(const struct node *node, const struct uuid *id)
{
    scoped_lock(&table.lock);
    struct sandbox **found = tfind(id, &table.by_id, compare_ids);
    struct sandbox *sandbox = found ? *found : NULL;

    if (!sandbox) {
        sandbox = alloc_zeroed(sizeof(*sandbox));
        *sandbox = (struct sandbox){.id = *id,
                                    .node = node,
                                    .busy = PTHREAD_MUTEX_INITIALIZER,
                                    .dir = -1,
                                    .keeper = -1,
                                    .state = SANDBOX_DELETED};
        if (!tsearch(sandbox, &table.by_id, compare_ids))
            abort();
    }
    sandbox->users++;
    return sandbox;
}

static struct sandbox *open_folder(struct sandbox *sandbox)
{
    sandbox->dir =
        openat(sandbox->node->sandboxes_dir, sandbox->id.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return sandbox;
}

struct sandbox *sandbox_acquire(const struct node *node, const struct uuid *id)
{
    struct sandbox *sandbox = find_or_add(node, id);

    pthread_mutex_lock(&sandbox->busy);
    return open_folder(sandbox);
}

void sandbox_kill_keeper(const struct node *node, const struct uuid *id)
{
    auto_fd int dir = openat(node->sandboxes_dir, id->text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_fd int keeper = dir < 0 ? -1 : keeper_find(dir);

    if (keeper >= 0)
        keeper_kill(keeper);
}

static void drop_user(struct sandbox *sandbox)
{
    scoped_lock(&table.lock);

    if (--sandbox->users == 0 && !sandbox_exists(sandbox)) {
        tdelete(sandbox, &table.by_id, compare_ids);
        free(sandbox);
    }
}

struct sandbox *sandbox_acquire_within(const struct node *node, const struct uuid *id,
                                       int patience_ms)
{
    struct sandbox *sandbox = find_or_add(node, id);
    int64_t until_ms = clock_wall_ms() + patience_ms;

    if (pthread_mutex_timedlock(
            &sandbox->busy, &(struct timespec){until_ms / 1000, until_ms % 1000 * 1000000}) == 0)
        return open_folder(sandbox);
    drop_user(sandbox);
    return NULL;
}

struct sandbox *sandbox_seize(const struct node *node, const struct uuid *id)
{
    struct sandbox *sandbox;

    while (!(sandbox = sandbox_acquire_within(node, id, SEIZE_PATIENCE_MS)))
        sandbox_kill_keeper(node, id);
    return sandbox;
}

void sandbox_release(struct sandbox **held)
{
    struct sandbox *sandbox = take_pointer(*held);

    if (!sandbox)
        return;
    close_fd(&sandbox->dir);
    sandbox->record = NULL;
    arena_free(&sandbox->arena);
    pthread_mutex_unlock(&sandbox->busy);
    drop_user(sandbox);
}

int require_id(const struct uuid *id, const char *member, struct error *err)
{
    return *id->text ? 0 : error_say(err, EINVAL, "the call needs a UUID in \"%s\"", member);
}

struct sandbox_document sandbox_new_record(const struct create_request *request,
                                           const struct machine *machine)
{
    return (struct sandbox_document){request->project, *machine, request->identity,
                                     request->lifecycle.rules, request->lifecycle.secrets};
}

int sandbox_read_record(int dir, struct arena *arena, struct sandbox_document *ret,
                        struct error *err)
{
    return document_read(dir, SANDBOX_RECORD, arena, sandbox_document_target(ret), err);
}

int sandbox_load_record(struct sandbox *sandbox, struct error *err)
{
    if (sandbox->record)
        return 0;

    struct sandbox_document *record = ARENA_NEW(&sandbox->arena, struct sandbox_document);
    if (sandbox_read_record(sandbox->dir, &sandbox->arena, record, err) < 0)
        return error_pass(err);
    sandbox->record = record;
    pins_add_machine(&record->machine);
    return 0;
}

int sandbox_save_record(struct sandbox *sandbox, struct error *err)
{
    return document_write(sandbox->dir, SANDBOX_RECORD, sandbox_document_message(sandbox->record),
                          SURVIVES_POWER_CUT, err);
}

int sandbox_acquire_existing(const struct node *node, const struct uuid *id, struct sandbox **ret,
                             struct error *err)
{
    if (require_id(id, "sandbox", err) < 0)
        return error_pass(err);

    auto_sandbox struct sandbox *sandbox = sandbox_acquire(node, id);
    if (!sandbox_exists(sandbox))
        return error_refuse(err, ENOENT, REASON_SANDBOX_NOT_FOUND, "sandbox %s is not on this host",
                            id->text);
    if (sandbox_load_record(sandbox, err) < 0)
        return error_wrap(err, "sandbox %s", id->text);
    *ret = take_pointer(sandbox);
    return 0;
}

void sandbox_publish(struct sandbox *sandbox, enum sandbox_state state, const char *reason,
                     const char *message)
{
    struct sandbox_report report = {sandbox->id, state, reason, message};

    if (sandbox->record) {
        report.vmm = sandbox->record->machine.vmm.vmm;
        report.accel = sandbox->record->machine.vmm.accel;
    }

    scoped_lock(&table.lock);
    if (sandbox_exists(sandbox))
        TAILQ_REMOVE(&table.by_revision, sandbox, by_revision);
    arena_free(&sandbox->report_arena);
    sandbox->report = (struct sandbox_report){0};
    sandbox->state = state;
    if (!sandbox_exists(sandbox))
        return;
    report.revision = ++table.revision;
    sandbox->report = sandbox_report_clone(&report, &sandbox->report_arena);
    TAILQ_INSERT_TAIL(&table.by_revision, sandbox, by_revision);
    pthread_cond_broadcast(&table.changed);
}

int sandbox_check_revision(const struct sandbox *sandbox, struct optional_integer revision,
                           struct error *err)
{
    if (sandbox_exists(sandbox) && sandbox->report.revision != integer_or(revision, 0))
        return error_refuse(err, EBUSY, REASON_WRONG_STATE, "the sandbox has changed since");
    return 0;
}

struct sandbox_report_list sandbox_changes_since(int64_t *revision, int timeout_ms,
                                                 struct arena *arena)
{
    int64_t deadline = deadline_after(timeout_ms);
    struct sandbox_report_list changes = {0};
    struct sandbox *first = NULL;
    struct sandbox *sandbox;

    scoped_lock(&table.lock);
    while (table.revision == *revision && condition_wait(&table.changed, &table.lock, deadline))
        continue;
    TAILQ_FOREACH_REVERSE (sandbox, &table.by_revision, revision_order, by_revision) {
        if (sandbox->report.revision <= *revision)
            break;
        first = sandbox;
    }
    for (sandbox = first; sandbox; sandbox = TAILQ_NEXT(sandbox, by_revision))
        LIST_ADD(arena, &changes, sandbox_report_clone(&sandbox->report, arena));
    *revision = table.revision;
    return changes;
}

struct uuid_list sandbox_live_ids(struct arena *arena)
{
    struct uuid_list ids = {0};
    struct sandbox *sandbox;

    scoped_lock(&table.lock);
    TAILQ_FOREACH (sandbox, &table.by_revision, by_revision) {
        if (sandbox_is_live(sandbox))
            LIST_ADD(arena, &ids, sandbox->id);
    }
    return ids;
}

struct id_walk {
    struct arena *arena;
    struct uuid_list ids;
};

static void add_id(const void *place, VISIT visit, void *context)
{
    struct id_walk *walk = context;

    if (visit == postorder || visit == leaf)
        LIST_ADD(walk->arena, &walk->ids, (*(struct sandbox *const *)place)->id);
}

struct uuid_list sandbox_all_ids(struct arena *arena)
{
    struct id_walk walk = {arena};

    scoped_lock(&table.lock);
    twalk_r(table.by_id, add_id, &walk);
    return walk.ids;
}
