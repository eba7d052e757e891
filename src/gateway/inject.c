#include "gateway/inject.h"

#include <strings.h>

#include "http/base64.h"

#define BASIC "Basic "
/* Of one header or query, however many placeholders the guest packs into it. */
#define RESULT_LIMIT (128 * KIB)

struct job {
    const struct access *access;
    struct target where;
    bool is_tls;
    struct injected *result;
};

static void note_use(struct job *job, const struct secret *secret)
{
    auto_json json_t *name = json_string(secret->name);

    for (size_t i = 0; i < json_array_size(job->result->names); i++) {
        if (json_equal(json_array_get(job->result->names, i), name))
            return;
    }
    json_array_append(job->result->names, name);
}

static const struct secret *placeholder_at(const struct secrets *secrets, const char *text)
{
    for (size_t i = 0; i < secrets->count; i++) {
        if (secrets->list[i].attached && text_starts_with(text, secrets->list[i].placeholder))
            return &secrets->list[i];
    }
    return NULL;
}

static int admit(struct job *job, const struct secret *secret, const char *header,
                 struct error *err)
{
    if (access_check_secret(secret, job->where, job->is_tls, err) < 0)
        return error_pass(err);
    if (!secret_may_go_in(secret, header))
        return error_say(err, EACCES, "the secret %s may not go in %.100s", secret->name,
                         header ? header : "a query");
    if (secret->aws_key_id && (!header || strcasecmp(header, "authorization") != 0))
        return error_say(err, EACCES,
                         "the key pair %s only signs the Authorization header, and no URL",
                         secret->name);
    note_use(job, secret);
    return 0;
}

/* 1 if anything was replaced. header is NULL for a query. One pass, so no value is searched. */
static int replace(struct job *job, const char *text, const char *header, struct buffer *into,
                   struct error *err)
{
    bool replaced = false;

    while (*text) {
        const struct secret *secret =
            *text == 'b' ? placeholder_at(&job->access->secrets, text) : NULL;

        if (secret && admit(job, secret, header, err) < 0)
            return error_pass(err);
        if (!secret || secret->aws_key_id) {
            job->result->key_pair = secret ? secret : job->result->key_pair;
            buffer_append(into, bytes_of(text++, 1));
            continue;
        }
        if (header)
            buffer_append(into, bytes_of_text(secret->value));
        else
            percent_encode(bytes_of_text(secret->value), "", into);
        if (into->len > RESULT_LIMIT)
            return error_say(err, EACCES, "with its secrets the request's head would be too large");
        text += strlen(secret->placeholder);
        replaced = true;
    }
    return replaced;
}

static int replace_in_field(struct job *job, struct field *field, struct error *err)
{
    auto_buffer struct buffer plain = {0};
    auto_buffer struct buffer filled = {0};
    auto_buffer struct buffer encoded = {0};
    bool is_basic = strncasecmp(field->value, BASIC, strlen(BASIC)) == 0 &&
                    base64_decode(bytes_of_text(field->value + strlen(BASIC)), &plain);
    int replaced =
        replace(job, is_basic ? buffer_text(&plain) : field->value, field->name, &filled, err);

    if (replaced <= 0)
        return replaced;
    if (is_basic) {
        buffer_printf(&encoded, BASIC);
        base64_encode(buffer_bytes(&filled), &encoded);
    }
    free(field->value);
    field->value = text_copy(buffer_text(is_basic ? &encoded : &filled));
    return 0;
}

int inject_secrets(const struct access *access, struct target where, bool is_tls,
                   struct message *request, struct injected *ret, struct error *err)
{
    struct job job = {access, where, is_tls, ret};
    struct injection injections[INJECTION_LIMIT];
    size_t count = access_injections(access, where, is_tls, injections);
    size_t path_length = strcspn(request->target, "?");
    auto_buffer struct buffer target = {0};

    for (size_t i = 0; i < count; i++)
        message_remove(request, injections[i].header);
    for (size_t i = 0; i < request->count; i++) {
        if (replace_in_field(&job, &request->fields[i], err) < 0)
            return error_pass(err);
    }
    for (size_t i = 0; i < count; i++) {
        message_set(request, injections[i].header, injections[i].value);
        if (injections[i].secret)
            note_use(&job, injections[i].secret);
    }
    buffer_append(&target, bytes_of(request->target, path_length));
    if (replace(&job, request->target + path_length, NULL, &target, err) < 0)
        return error_pass(err);
    free(request->target);
    request->target = text_copy(buffer_text(&target));
    return 0;
}
