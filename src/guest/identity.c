#include "guest/identity.h"

#include "guest/trust.h"
#include "lib/base/thread.h"
#include "protocol/link/fields.h"
#include "protocol/link/system_ops.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer fields;

void identity_set(struct bytes request)
{
    scoped_lock(&lock);

    fields.len = 0;
    trust_add_environment(&fields);
    buffer_append(&fields, request);
}

char **identity_env(void)
{
    scoped_lock(&lock);
    struct bytes value;
    size_t count = 0;

    for (struct bytes rest = buffer_bytes(&fields); fields_next(&rest, PREPARE_ENV, &value);)
        count++;

    /* Each field's header is longer than the terminator that takes its place. */
    char **env = alloc_zeroed((count + 1) * sizeof(char *) + fields.len);
    char *text = (char *)(env + count + 1);
    char **slot = env;
    for (struct bytes rest = buffer_bytes(&fields); fields_next(&rest, PREPARE_ENV, &value);) {
        *slot++ = memcpy(text, value.ptr, value.len);
        text += value.len + 1;
    }
    return env;
}

static char *copy_setting(enum prepare_tag tag)
{
    scoped_lock(&lock);
    auto_free char *text = fields_text(buffer_bytes(&fields), tag);

    return text && *text ? take_pointer(text) : NULL;
}

char *identity_user(void)
{
    char *user = copy_setting(PREPARE_USER);

    return user ? user : text_copy("root");
}

char *identity_workdir(void)
{
    return copy_setting(PREPARE_WORKDIR);
}
