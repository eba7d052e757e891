#include "gateway/inject.h"

#include <stdio.h>
#include <strings.h>

#include "lib/base/base64.h"
#include "lib/policy/credential_rules.h"
#include "lib/policy/secret_places.h"

#define BASIC "Basic "
/* The most that one header or query may grow to, however many placeholders the guest packs into
 * it. */
#define RESULT_LIMIT (128 * KIB)

struct job {
    const struct access *access;
    struct target where;
    bool is_tls;
    struct injected *result;
};

/* A header's value, or the credentials that it holds in base64. */
struct header_text {
    const char *name;
    const char *text;
    bool is_decoded;
    bool is_repeated; /* servers join the values of such a header */
};

static void note_use(struct job *job, const struct secret *secret)
{
    if (!text_list_has(job->result->names, secret->name))
        text_list_add(job->result->arena, &job->result->names, secret->name);
}

/* Adds a hint about a placeholder that was left. place is NULL if no flag would help, and otherwise
 * must be safe to paste into a shell. */
static void note_left(struct job *job, const struct secret *secret, const char *flag,
                      const char *place)
{
    char *hint = job->result->hint;
    size_t length = strlen(hint);
    struct error ignored;
    bool helps = place && !secret->aws_key_id &&
                 access_check_secret(secret, job->where, job->is_tls, &ignored) == 0;
    auto_free char *text =
        helps
            ? text_format(
                  "the placeholder in %s was left as it is; `berth secret set %s%s%s %s %s` "
                  "allows it there (repeat the flag for its other places)",
                  place, secret->name, secret->is_own ? " --sandbox " : "",
                  secret->is_own ? job->result->sandbox : "", flag, place)
            : text_format("a placeholder of %s was left where that secret cannot go", secret->name);

    if (length + strlen("; ") + strlen(text) < HINT_SIZE && !strstr(hint, text))
        (void)snprintf(hint + length, HINT_SIZE - length, "%s%s", length ? "; " : "", text);
}

/* Moves *at to the next placeholder. */
static const struct secret *find_placeholder(const struct secrets *secrets, const char **at)
{
    for (; (*at = strchr(*at, 'b')); ++*at) {
        for (size_t i = 0; i < secrets->count; i++) {
            if (secrets->list[i].attached && text_starts_with(*at, secrets->list[i].placeholder))
                return &secrets->list[i];
        }
    }
    return NULL;
}

static int admit(struct job *job, const struct secret *secret, const struct buffer *so_far,
                 struct error *err)
{
    if (access_check_secret(secret, job->where, job->is_tls, err) < 0)
        return error_pass(err);
    if (so_far->len + strlen(secret->value) > RESULT_LIMIT)
        return error_say(err, EACCES, "with its secrets the request's head would be too large");
    note_use(job, secret);
    return 0;
}

static bool is_authorization(const struct header_text *header)
{
    return strcasecmp(header->name, "authorization") == 0;
}

/* A placeholder must be the whole credential. With other text around it the credential is wrong,
 * and servers quote part of a wrong credential. A part would not be masked, and the guest could
 * choose which part it sees. */
static bool is_whole_credential(const struct header_text *header, const char *start,
                                const char *end)
{
    const char *text = header->text;

    if (header->is_repeated)
        return false;
    if (header->is_decoded)
        return is_authorization(header) &&
               (start == text ? !*end || *end == ':' : !*end && start - 1 == strchr(text, ':'));
    if (start == text || *end)
        return !*end;
    return is_authorization(header) && start[-1] == ' ' &&
           is_usual_scheme(bytes_of(text, start - 1 - text));
}

static bool may_go_at(const struct secret *secret, const struct header_text *header, const char *at)
{
    if (secret->aws_key_id && !is_authorization(header))
        return false;
    if (secret->headers.count)
        return secret_names_header(secret, header->name);
    return secret->aws_key_id ||
           (is_usual_header(header->name) &&
            is_whole_credential(header, at, at + strlen(secret->placeholder)));
}

/* Returns 1 if anything was replaced. It makes one pass, so a secret's value is never searched for
 * placeholders. */
static int replace_in_header(struct job *job, const struct header_text *header, struct buffer *into,
                             struct error *err)
{
    const char *rest = header->text, *at = rest;

    for (const struct secret *secret; (secret = find_placeholder(&job->access->secrets, &at));
         at += strlen(secret->placeholder)) {
        if (!may_go_at(secret, header, at)) {
            note_left(job, secret, "--header",
                      is_credential_header(header->name) ? header->name : NULL);
            continue;
        }
        if (admit(job, secret, into, err) < 0)
            return error_pass(err);
        if (secret->aws_key_id) {
            job->result->key_pair = secret;
            continue;
        }
        buffer_append(into, bytes_of(rest, at - rest));
        buffer_append(into, bytes_of_text(secret->value));
        rest = at + strlen(secret->placeholder);
    }
    buffer_append(into, bytes_of_text(rest));
    return rest != header->text;
}

static int replace_in_field(struct job *job, struct http_message_field *field, bool is_repeated,
                            struct error *err)
{
    auto_buffer struct buffer plain = {0};
    auto_buffer struct buffer filled = {0};
    auto_buffer struct buffer encoded = {0};
    bool is_basic = strncasecmp(field->value, BASIC, strlen(BASIC)) == 0 &&
                    base64_decode(bytes_of_text(field->value + strlen(BASIC)), &plain);
    struct header_text header = {field->name, is_basic ? buffer_text(&plain) : field->value,
                                 is_basic, is_repeated};
    int replaced = replace_in_header(job, &header, &filled, err);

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

/* Only a whole value is replaced, because some servers also end a parameter at a semicolon. */
static int replace_in_parameter(struct job *job, const char *pair, struct buffer *into,
                                struct error *err)
{
    auto_free char *name = bytes_to_text(bytes_of(pair, strcspn(pair, "=")));
    const char *at = pair;
    const struct secret *secret = find_placeholder(&job->access->secrets, &at);
    bool is_whole = secret && at == pair + strlen(name) + 1 && text_equal(at, secret->placeholder);

    if (secret && secret->aws_key_id)
        return error_say(err, EACCES,
                         "the key pair %s only signs the Authorization header, and no URL",
                         secret->name);
    if (!is_whole || !secret_names_parameter(secret, name)) {
        if (secret)
            note_left(job, secret, "--query", is_whole && is_parameter_name(name) ? name : NULL);
        buffer_append(into, bytes_of_text(pair));
        return 0;
    }
    if (admit(job, secret, into, err) < 0)
        return error_pass(err);
    buffer_printf(into, "%s=", name);
    percent_encode(bytes_of_text(secret->value), "", into);
    return 0;
}

static int replace_in_query(struct job *job, struct http_message *request, struct error *err)
{
    auto_free char *copy = text_copy(request->target);
    auto_buffer struct buffer target = {0};
    char *rest = copy;

    buffer_append(&target, bytes_of_text(strsep(&rest, "?")));
    for (char separator = '?'; rest; separator = '&') {
        buffer_printf(&target, "%c", separator);
        if (replace_in_parameter(job, strsep(&rest, "&"), &target, err) < 0)
            return error_pass(err);
    }
    free(request->target);
    request->target = text_copy(buffer_text(&target));
    return 0;
}

int inject_secrets(const struct access *access, struct target where, bool is_tls,
                   struct http_message *request, struct injected *ret, struct error *err)
{
    struct job job = {access, where, is_tls, ret};
    struct injection injections[INJECTION_LIMIT];
    size_t count = access_injections(access, where, is_tls, injections);

    for (size_t i = 0; i < count; i++)
        http_message_remove(request, injections[i].header);
    for (size_t i = 0; i < request->count; i++) {
        struct http_message_field *field = &request->fields[i];

        if (replace_in_field(&job, field, http_message_count(request, field->name) > 1, err) < 0)
            return error_pass(err);
    }
    for (size_t i = 0; i < count; i++) {
        http_message_set(request, injections[i].header, injections[i].value);
        if (injections[i].secret)
            note_use(&job, injections[i].secret);
    }
    return replace_in_query(&job, request, err);
}
