#include "node/pool/pins.h"

#include "lib/base/thread.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t removal_ended = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, pin_scope) scopes;
static bool is_collecting;
static struct hash_map seen; /* all that was pinned since the collection began */
static const char *being_removed;
static _Thread_local struct pin_scope *own;

void pins_begin(struct pin_scope *scope, enum pin_scope_kind kind, const char *project)
{
    scoped_lock(&lock);

    *scope = (struct pin_scope){kind, project};
    LIST_INSERT_HEAD(&scopes, scope, link);
    own = scope;
}

void pins_end(void)
{
    scoped_lock(&lock);

    if (!own)
        return;
    LIST_REMOVE(own, link);
    hash_map_free(&own->names);
    own = NULL;
}

void pins_add_name(const char *name)
{
    struct pin_scope *scope;

    if (!own || !*name)
        return;

    scoped_lock(&lock);
    (void)hash_map_set(&own->names, name, NULL);
    if (is_collecting)
        (void)hash_map_set(&seen, name, NULL);
    for (scope = own->kind == PINS_OF_JOB_CALL ? LIST_FIRST(&scopes) : NULL; scope;
         scope = LIST_NEXT(scope, link)) {
        if (scope->kind == PINS_OF_JOB && text_equal(scope->project, own->project))
            (void)hash_map_set(&scope->names, name, NULL);
    }
    while (text_equal(being_removed, name))
        pthread_cond_wait(&removal_ended, &lock);
}

void pins_add_template(const struct template *template)
{
    auto_arena struct arena arena = {0};
    struct digest_list assets = {0};

    template_assets(template, &arena, &assets);
    FOR_EACH (asset, assets)
        pins_add_name(asset->hex);
}

void pins_add_machine(const struct machine *machine)
{
    auto_arena struct arena arena = {0};
    struct digest_list assets = {0};

    pins_add_name(machine->vmm.files);
    machine_assets(machine, &arena, &assets);
    FOR_EACH (asset, assets)
        pins_add_name(asset->hex);
}

void pins_begin_collection(void)
{
    scoped_lock(&lock);

    is_collecting = true;
    for (struct pin_scope *scope = LIST_FIRST(&scopes); scope; scope = LIST_NEXT(scope, link)) {
        HASH_MAP_FOR_EACH (name, &scope->names)
            (void)hash_map_set(&seen, name->key, NULL);
    }
}

void pins_end_collection(void)
{
    scoped_lock(&lock);
    is_collecting = false;
    hash_map_free(&seen);
}

bool pins_begin_removal(const char *name)
{
    scoped_lock(&lock);

    being_removed = hash_map_has(&seen, name) ? NULL : name;
    return being_removed;
}

void pins_end_removal(void)
{
    scoped_lock(&lock);
    being_removed = NULL;
    pthread_cond_broadcast(&removal_ended);
}
