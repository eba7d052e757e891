#include "node/sandbox/sandbox.h"

#include <search.h>

#include "node/pool/pins.h"
#include "protocol/reasons.h"

/* Each start of the node begins a run of revisions above all earlier ones. */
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
    auto_json json_t *stored = NULL;
    struct error ignored;

    /* The clock stands in for the file on a full disk, and the file for a clock set back. */
    if (json_read_file(node->dir, GENERATION_FILE, 1, &stored, err) == -EPROTONOSUPPORT)
        return error_pass(err);
    int64_t generation = json_get_integer(stored, "generation", 0) + 1;
    if (generation < clock_wall_ms() / 1000)
        generation = clock_wall_ms() / 1000;
    auto_json json_t *next =
        json_pack("{s:i, s:I}", "format", 1, "generation", (json_int_t)generation);
    (void)json_write_file(node->dir, GENERATION_FILE, next, SURVIVES_POWER_CUT, &ignored);

    table.revision = generation << GENERATION_SHIFT;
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
        *sandbox = (struct sandbox){
            .id = *id, .node = node, .busy = PTHREAD_MUTEX_INITIALIZER, .dir = -1, .keeper = -1};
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

    if (--sandbox->users == 0 && !sandbox->status) {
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
    json_decref(take_pointer(sandbox->record));
    pthread_mutex_unlock(&sandbox->busy);
    drop_user(sandbox);
}

int request_id(const json_t *request, const char *key, struct uuid *ret, struct error *err)
{
    if (!uuid_parse(json_get_text(request, key, NULL), ret))
        return error_say(err, EINVAL, "the call needs a UUID in \"%s\"", key);
    return 0;
}

int sandbox_load_record(struct sandbox *sandbox, struct error *err)
{
    if (sandbox->record)
        return 0;
    if (json_read_file(sandbox->dir, SANDBOX_RECORD, RECORD_FORMAT, &sandbox->record, err) < 0)
        return error_pass(err);
    pins_add(sandbox_machine(sandbox));
    return 0;
}

int sandbox_save_record(struct sandbox *sandbox, struct error *err)
{
    return json_write_file(sandbox->dir, SANDBOX_RECORD, sandbox->record, SURVIVES_POWER_CUT, err);
}

int sandbox_acquire_existing(const struct node *node, const json_t *request, struct sandbox **ret,
                             struct error *err)
{
    struct uuid id;

    if (request_id(request, "sandbox", &id, err) < 0)
        return error_pass(err);
    auto_sandbox struct sandbox *sandbox = sandbox_acquire(node, &id);
    if (sandbox->state == STATE_ABSENT)
        return error_refuse(err, ENOENT, REASON_SANDBOX_NOT_FOUND, "sandbox %s is not on this host",
                            id.text);
    if (sandbox_load_record(sandbox, err) < 0)
        return error_wrap(err, "sandbox %s", id.text);
    *ret = take_pointer(sandbox);
    return 0;
}

const char *state_word(enum sandbox_state state)
{
    static const char *const names[] = {"absent",    "running", "paused",
                                        "suspended", "stopped", "failed"};

    return names[state];
}

void sandbox_publish(struct sandbox *sandbox, enum sandbox_state state, const char *reason,
                     const char *message)
{
    const json_t *engine = json_object_get(sandbox_machine(sandbox), "engine");

    sandbox->state = state;
    scoped_lock(&table.lock);
    if (sandbox->status)
        TAILQ_REMOVE(&table.by_revision, sandbox, by_revision);
    json_decref(take_pointer(sandbox->status));
    if (state == STATE_ABSENT)
        return;
    sandbox->status = json_pack(
        "{s:s, s:s, s:s, s:o, s:I, s:s, s:s}", "sandbox", sandbox->id.text, "state",
        state_word(state), "reason", reason, "message", json_from_bytes(bytes_of_text(message)),
        "revision", (json_int_t)++table.revision, "vmm", json_get_text(engine, "vmm", ""), "accel",
        json_get_text(engine, "accel", ""));
    TAILQ_INSERT_TAIL(&table.by_revision, sandbox, by_revision);
    pthread_cond_broadcast(&table.changed);
}

json_t *sandbox_status(struct sandbox *sandbox)
{
    scoped_lock(&table.lock);
    return json_deep_copy(sandbox->status);
}

json_t *sandbox_changes_since(int64_t *revision, int timeout_ms)
{
    int64_t deadline = deadline_after(timeout_ms);
    json_t *changes = json_array();
    struct sandbox *first = NULL;
    struct sandbox *sandbox;

    scoped_lock(&table.lock);
    while (table.revision == *revision && condition_wait(&table.changed, &table.lock, deadline))
        continue;
    TAILQ_FOREACH_REVERSE (sandbox, &table.by_revision, revision_order, by_revision) {
        if (json_get_integer(sandbox->status, "revision", 0) <= *revision)
            break;
        first = sandbox;
    }
    for (sandbox = first; sandbox; sandbox = TAILQ_NEXT(sandbox, by_revision))
        json_array_append_new(changes, json_deep_copy(sandbox->status));
    *revision = table.revision;
    return changes;
}

json_t *sandbox_live_ids(void)
{
    json_t *ids = json_array();
    struct sandbox *sandbox;

    scoped_lock(&table.lock);
    TAILQ_FOREACH (sandbox, &table.by_revision, by_revision) {
        const char *state = json_get_text(sandbox->status, "state", NULL);

        if (text_equal(state, "running") || text_equal(state, "paused"))
            json_array_append_new(ids, json_string(sandbox->id.text));
    }
    return ids;
}

static void add_id(const void *place, VISIT visit, void *ids)
{
    if (visit == postorder || visit == leaf)
        json_array_append_new(ids, json_string((*(struct sandbox *const *)place)->id.text));
}

json_t *sandbox_all_ids(void)
{
    json_t *ids = json_array();

    scoped_lock(&table.lock);
    twalk_r(table.by_id, add_id, ids);
    return ids;
}
