#include "node/remote/asset_sync.h"

#include <stdio.h>
#include <sys/queue.h>

#include "node/bucket/entry.h"
#include "node/folders.h"
#include "node/pool/pins.h"

#define CANCEL_CHECK_MS 100

struct turn {
    char *name;
    int holders;
    bool is_over, has_failed;
    struct error failure;
    LIST_ENTRY(turn) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_cond_t turn_ended;
static LIST_HEAD(, turn) turns;
static struct hash_map uses; /* from a name to the steady time of its last use, an int64_t */

static void prepare(void)
{
    condition_init(&turn_ended);
}

static void let_go(struct turn *turn)
{
    if (--turn->holders)
        return;
    free(turn->name);
    free(turn);
}

static struct turn *find_turn(const char *name)
{
    struct turn *turn;

    LIST_FOREACH(turn, &turns, link)
    {
        if (text_equal(turn->name, name))
            break;
    }
    return turn;
}

static struct turn *await_turn(const struct bucket_session *session, const char *name,
                               struct error *err)
{
    struct turn *turn;

    pthread_once(&once, prepare);
    scoped_lock(&lock);
    while ((turn = find_turn(name))) {
        turn->holders++;
        while (!turn->is_over && bucket_session_check(session, err) == 0)
            condition_wait(&turn_ended, &lock, deadline_after(CANCEL_CHECK_MS));

        bool gives_up = !turn->is_over || turn->has_failed;
        if (turn->has_failed)
            *err = turn->failure;
        let_go(turn);
        if (gives_up)
            return NULL;
    }
    turn = alloc_zeroed(sizeof(*turn));
    *turn = (struct turn){text_copy(name), .holders = 1};
    LIST_INSERT_HEAD(&turns, turn, link);
    return turn;
}

int asset_sync_take_turn(const struct node *node, const struct bucket_session *session,
                         const char *name, asset_sync_work *work, struct error *err)
{
    struct turn *turn = await_turn(session, name, err);

    if (!turn)
        return error_pass(err);
    int result = work(node, session, name, err);

    scoped_lock(&lock);
    turn->is_over = true;
    turn->has_failed = result < 0 && result != -ECANCELED;
    if (turn->has_failed)
        turn->failure = *err;
    LIST_REMOVE(turn, link);
    let_go(turn);
    pthread_cond_broadcast(&turn_ended);
    return result;
}

static void add_pin(const struct node *node, const char *pin, struct arena *arena,
                    struct text_list *pins)
{
    if (entry_is_pin(pin) && !text_list_has(*pins, pin) && file_exists(node->dir, pin))
        text_list_add(arena, pins, pin);
}

struct text_list asset_sync_pins_of(const struct node *node, const struct machine *one,
                                    const struct machine *other, struct arena *arena)
{
    const struct machine *machines[] = {one, other};
    struct text_list pins = entry_pins_of_assets((struct digest_list){0}, arena);

    for (size_t i = 0; i < COUNT_OF(machines); i++) {
        struct digest_list assets = {0};

        if (!machines[i])
            continue;
        add_pin(node, arena_format(arena, VMM_BUILDS_FOLDER "/%s", machines[i]->vmm.files), arena,
                &pins);
        machine_assets(machines[i], arena, &assets);
        FOR_EACH (asset, assets)
            add_pin(node, arena_format(arena, ASSETS_FOLDER "/%s", asset->hex), arena, &pins);
    }
    return pins;
}

/* 1 if the bucket has a lasting copy, 0 if not. */
static int is_stored(const struct bucket_session *session, const char *name, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct bundle_copy copy = {0};

    if (bundle_find(session, name, &arena, &copy, err) < 0)
        return err->code == ENOENT ? 0 : error_pass(err);
    return !bundle_is_doomed(&copy);
}

static int check_asset(int dir, const char *path, const char *name, struct error *err)
{
    char digest[DIGEST_SIZE];

    if (!text_starts_with(name, ASSETS_FOLDER "/"))
        return 0;

    auto_fd int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    int result = fd < 0 ? -errno : digest_of_file(fd, digest);
    if (result < 0)
        return error_set(err, result, "read %s", name);
    return text_equal(digest, strchr(name, '/') + 1)
               ? 0
               : error_say(err, EBADMSG, "node/%s is damaged; run berth check", name);
}

static int upload(const struct node *node, const struct bucket_session *session, const char *name,
                  struct error *err)
{
    struct archive_source source = {node->dir, name};
    auto_free char *key = bundle_new_key(name);
    struct bundle_head head = {0};
    int stored = is_stored(session, name, err);

    /* A damaged asset must not be uploaded, since every other node would then rely on it. */
    if (stored || check_asset(node->dir, name, name, err) < 0)
        return stored > 0 ? 0 : error_pass(err);
    if (bundle_upload(session, key, &source, NO_PINS, &head, err) < 0 ||
        bundle_commit(session, key, &head, err) < 0) {
        bundle_abandon(session, key);
        return error_pass(err);
    }
    return 0;
}

int asset_sync_store(const struct node *node, const struct bucket_session *session,
                     struct text_list pins, struct error *err)
{
    FOR_EACH (pin, pins) {
        const char *name = *pin;
        int stored = is_stored(session, name, err);

        if (stored < 0 || (!stored && asset_sync_take_turn(node, session, name, upload, err) < 0))
            return error_pass(err);
    }
    return 0;
}

static int download_into(const struct node *node, const struct bucket_session *session,
                         const char *name, int scratch, struct error *err)
{
    auto_free char *parent = bytes_to_text(bytes_of(name, strcspn(name, "/")));
    auto_fd int folder = folder_make(node->dir, parent, 0700, err);
    auto_arena struct arena arena = {0};
    struct bundle_copy copy = {0};
    struct bundle_head head = {0};

    if (folder < 0)
        return error_pass(err);
    if (bundle_find(session, name, &arena, &copy, err) < 0 ||
        bundle_read_head(session, copy.key, &arena, &head, err) < 0)
        return err->code == ENOENT ? bucket_refuse_damaged(name, "it is missing", err)
                                   : error_pass(err);
    if (bundle_download(session, copy.key, &head, scratch, DOWNLOAD_NAME, err) < 0)
        return error_pass(err);
    if (check_asset(scratch, DOWNLOAD_NAME, name, err) < 0)
        return bucket_refuse_damaged(copy.key, "it is not what its name says", err);
    if (renameat2(scratch, DOWNLOAD_NAME, node->dir, name, RENAME_NOREPLACE) < 0 && errno != EEXIST)
        return error_set(err, errno, "store %s", name);
    return file_sync(folder, ".", err);
}

static int download(const struct node *node, const struct bucket_session *session, const char *name,
                    struct error *err)
{
    auto_work_folder struct work_folder scratch = {0};

    if (file_exists(node->dir, name))
        return 0;
    if (work_folder_make(node, &scratch, err) < 0)
        return error_pass(err);
    return download_into(node, session, name, scratch.dir, err);
}

static void note_use(const char *name)
{
    scoped_lock(&lock);
    int64_t *used_at_ms = hash_map_get(&uses, name);

    if (!used_at_ms) {
        used_at_ms = alloc_zeroed(sizeof(*used_at_ms));
        (void)hash_map_set(&uses, name, used_at_ms);
    }
    *used_at_ms = clock_steady_ms();
}

int asset_sync_fetch(const struct node *node, const struct bucket_session *session,
                     struct text_list pins, struct error *err)
{
    FOR_EACH (pin, pins) {
        const char *name = *pin;

        if (!entry_is_pin(name))
            return error_refuse(err, EBADMSG, REASON_BUCKET_DAMAGED,
                                "a parcel in the bucket pins neither an asset nor an engine");
        note_use(strchr(name, '/') + 1);
        pins_add_name(strchr(name, '/') + 1);
        if (!file_exists(node->dir, name) &&
            asset_sync_take_turn(node, session, name, download, err) < 0)
            return error_pass(err);
    }
    return 0;
}

void asset_sync_note_use(const char *template_digest, struct digest_list assets)
{
    if (template_digest && *template_digest)
        note_use(template_digest);
    FOR_EACH (asset, assets)
        note_use(asset->hex);
}

void asset_sync_forget_unused(int64_t unused_ms)
{
    scoped_lock(&lock);

    HASH_MAP_FOR_EACH (use, &uses) {
        if (clock_steady_ms() - *(int64_t *)use->value >= unused_ms)
            free(hash_map_remove(&uses, use->key));
    }
}

void asset_sync_add_used(struct hash_map *set)
{
    scoped_lock(&lock);

    HASH_MAP_FOR_EACH (use, &uses)
        (void)hash_map_set(set, use->key, NULL);
}
