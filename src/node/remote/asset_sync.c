#include "node/remote/asset_sync.h"

#include <stdio.h>
#include <sys/queue.h>

#include "lib/image/catalog.h"
#include "node/bucket/entry.h"
#include "node/calls.h"
#include "node/pool/pins.h"
#include "node/pool/spare_vm.h"
#include "protocol/reasons.h"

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
static json_t *uses; /* {DIGEST or an engine's name: steady time} */

static void prepare(void)
{
    condition_init(&turn_ended);
    uses = json_object();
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

static struct turn *await_turn(const struct visit *visit, const char *name, struct error *err)
{
    struct turn *turn;

    pthread_once(&once, prepare);
    scoped_lock(&lock);
    while ((turn = find_turn(name))) {
        turn->holders++;
        while (!turn->is_over && visit_check(visit, err) == 0)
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

int asset_sync_take_turn(const struct node *node, const struct visit *visit, const char *name,
                         asset_sync_work *work, struct error *err)
{
    struct turn *turn = await_turn(visit, name, err);

    if (!turn)
        return error_pass(err);
    int result = work(node, visit, name, err);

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

json_t *asset_sync_pins_of(const struct node *node, const json_t *document)
{
    static const char *const folders[] = {"assets", "engines"};
    auto_json json_t *words = json_object();
    json_t *pins = json_array(), *unused;
    const char *word;

    collect_add_strings((json_t *)document, words);
    json_object_foreach (words, word, unused) {
        for (size_t i = 0; i < COUNT_OF(folders); i++) {
            auto_free char *name = text_format("%s/%s", folders[i], word);

            if (entry_is_pin(name) && file_exists(node->dir, name))
                json_array_append_new(pins, json_string(name));
        }
    }
    return pins;
}

/* 1 if the bucket has a copy that stays, 0 if not. */
static int is_stored(const struct visit *visit, const char *name, struct error *err)
{
    auto_json json_t *copy = NULL;

    if (parcel_find(visit, name, &copy, err) < 0)
        return err->code == ENOENT ? 0 : error_pass(err);
    return !parcel_is_doomed(copy);
}

static int check_asset(int dir, const char *path, const char *name, struct error *err)
{
    char digest[DIGEST_SIZE];

    if (!text_starts_with(name, "assets/"))
        return 0;

    auto_fd int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    int result = fd < 0 ? -errno : digest_of_file(fd, digest);
    if (result < 0)
        return error_set(err, result, "read %s", name);
    return text_equal(digest, strchr(name, '/') + 1)
               ? 0
               : error_say(err, EBADMSG, "node/%s is damaged; run berth check", name);
}

static int upload(const struct node *node, const struct visit *visit, const char *name,
                  struct error *err)
{
    struct archive_source source = {node->dir, name};
    auto_free char *key = parcel_new_key(name);
    auto_json json_t *head = NULL;
    int stored = is_stored(visit, name, err);

    /* Every node would count on a damaged one. */
    if (stored || check_asset(node->dir, name, name, err) < 0)
        return stored > 0 ? 0 : error_pass(err);
    if (parcel_upload(visit, key, &source, NULL, &head, err) < 0 ||
        parcel_commit(visit, key, head, err) < 0) {
        parcel_abandon(visit, key);
        return error_pass(err);
    }
    return 0;
}

int asset_sync_store(const struct node *node, const struct visit *visit, const json_t *pins,
                     struct error *err)
{
    for (size_t i = 0; i < json_array_size(pins); i++) {
        const char *name = json_string_value(json_array_get(pins, i));
        int stored = is_stored(visit, name, err);

        if (stored < 0 || (!stored && asset_sync_take_turn(node, visit, name, upload, err) < 0))
            return error_pass(err);
    }
    return 0;
}

static int download_into(const struct node *node, const struct visit *visit, const char *name,
                         int scratch, struct error *err)
{
    auto_free char *parent = bytes_to_text(bytes_of(name, strcspn(name, "/")));
    auto_fd int folder = folder_make(node->dir, parent, 0700, err);
    auto_json json_t *copy = NULL, *head = NULL;

    if (folder < 0)
        return error_pass(err);
    if (parcel_find(visit, name, &copy, err) < 0 ||
        parcel_read_head(visit, json_get_text(copy, "key", ""), &head, err) < 0)
        return err->code == ENOENT ? bucket_refuse_damaged(name, "it is missing", err)
                                   : error_pass(err);

    const char *key = json_get_text(copy, "key", "");
    if (parcel_download(visit, key, head, scratch, DOWNLOAD_NAME, err) < 0)
        return error_pass(err);
    if (check_asset(scratch, DOWNLOAD_NAME, name, err) < 0)
        return bucket_refuse_damaged(key, "it is not what its name says", err);
    if (renameat2(scratch, DOWNLOAD_NAME, node->dir, name, RENAME_NOREPLACE) < 0 && errno != EEXIST)
        return error_set(err, errno, "store %s", name);
    return file_sync(folder, ".", err);
}

static int download(const struct node *node, const struct visit *visit, const char *name,
                    struct error *err)
{
    struct spare_vm scratch;

    if (file_exists(node->dir, name))
        return 0;
    if (spare_vm_make(node, &scratch, err) < 0)
        return error_pass(err);
    int result = download_into(node, visit, name, scratch.dir, err);
    spare_vm_discard(node, &scratch);
    return result;
}

static void note_use(const char *word)
{
    pthread_once(&once, prepare);
    scoped_lock(&lock);
    json_object_set_new(uses, word, json_integer(clock_steady_ms()));
}

int asset_sync_fetch(const struct node *node, const struct visit *visit, const json_t *pins,
                     struct error *err)
{
    for (size_t i = 0; i < json_array_size(pins); i++) {
        const char *name = json_string_value(json_array_get(pins, i));

        if (!entry_is_pin(name))
            return error_refuse(err, EBADMSG, REASON_BUCKET_DAMAGED,
                                "a parcel in the bucket pins neither an asset nor an engine");
        note_use(strchr(name, '/') + 1);
        pins_add_name(strchr(name, '/') + 1);
        if (!file_exists(node->dir, name) &&
            asset_sync_take_turn(node, visit, name, download, err) < 0)
            return error_pass(err);
    }
    return 0;
}

bool asset_sync_has(const struct node *node, const json_t *entry)
{
    auto_json json_t *pins = entry_pins(entry);

    for (size_t i = 0; i < json_array_size(pins); i++) {
        if (!file_exists(node->dir, json_string_value(json_array_get(pins, i))))
            return false;
    }
    return true;
}

void asset_sync_note_use(const json_t *entry)
{
    auto_json json_t *pins = entry_pins(entry);

    /* A template's digest keeps its bases. */
    if (json_get_text(entry, "digest", NULL))
        note_use(json_get_text(entry, "digest", ""));
    for (size_t i = 0; i < json_array_size(pins); i++)
        note_use(strchr(json_string_value(json_array_get(pins, i)), '/') + 1);
}

void asset_sync_forget_unused(int64_t unused_ms)
{
    const char *word;
    json_t *used;
    void *next;

    scoped_lock(&lock);
    json_object_foreach_safe (uses, next, word, used) {
        if (clock_steady_ms() - json_integer_value(used) >= unused_ms)
            json_object_del(uses, word);
    }
}

void asset_sync_add_used(json_t *set)
{
    scoped_lock(&lock);
    (void)json_object_update(set, uses);
}
