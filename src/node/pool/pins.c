#include "node/pool/pins.h"

#include "lib/base/thread.h"
#include "lib/base/uuid.h"
#include "node/calls.h"

#define LONGEST_NAME 255

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t removal_ended = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, pin_scope) scopes;
static json_t *seen; /* since the collection began, or NULL */
static const char *being_removed;
static _Thread_local struct pin_scope *own;

void pins_begin(struct pin_scope *scope, enum pin_scope_kind kind, const char *project)
{
    scoped_lock(&lock);

    *scope = (struct pin_scope){kind, project, json_object()};
    LIST_INSERT_HEAD(&scopes, scope, link);
    own = scope;
}

void pins_end(void)
{
    scoped_lock(&lock);

    if (!own)
        return;
    LIST_REMOVE(own, link);
    json_decref(own->names);
    own = NULL;
}

void pins_add_name(const char *name)
{
    struct pin_scope *scope;

    if (!own || strlen(name) <= UUID_LENGTH || strlen(name) > LONGEST_NAME)
        return;

    scoped_lock(&lock);
    json_object_set(own->names, name, json_true());
    (void)json_object_set(seen, name, json_true());
    for (scope = own->kind == PINS_OF_JOB_CALL ? LIST_FIRST(&scopes) : NULL; scope;
         scope = LIST_NEXT(scope, link)) {
        if (scope->kind == PINS_OF_JOB && text_equal(scope->project, own->project))
            json_object_set(scope->names, name, json_true());
    }
    while (text_equal(being_removed, name))
        pthread_cond_wait(&removal_ended, &lock);
}

void pins_add(const json_t *document)
{
    auto_json json_t *names = json_object();
    const char *name;
    json_t *unused;

    collect_add_strings((json_t *)document, names);
    json_object_foreach (names, name, unused)
        pins_add_name(name);
}

void pins_begin_collection(void)
{
    const struct pin_scope *scope;

    scoped_lock(&lock);
    seen = json_object();
    LIST_FOREACH(scope, &scopes, link)
    json_object_update(seen, scope->names);
}

void pins_end_collection(void)
{
    scoped_lock(&lock);
    json_decref(take_pointer(seen));
}

bool pins_begin_removal(const char *name)
{
    scoped_lock(&lock);

    being_removed = json_object_get(seen, name) ? NULL : name;
    return being_removed;
}

void pins_end_removal(void)
{
    scoped_lock(&lock);
    being_removed = NULL;
    pthread_cond_broadcast(&removal_ended);
}
