#include "protocol/images/template.h"

#include "protocol/codec/schema.h"

SCHEMA(template_images, FIELDS(FIELD(image, REQUIRED), FIELD(under, OPTIONAL)));

SCHEMA(start_command,
       FIELDS(FIELD(argv, OPTIONAL), FIELD(timeout_ms, OPTIONAL, .most = READY_TIMEOUT_LIMIT_MS),
              FIELD(ready, OPTIONAL)));

/* The digest names the file of a release whose tag has moved on. */
static int check_digest(void *value, struct arena *arena, struct error *err)
{
    const char *digest = ((const struct template *)value)->digest;

    if (*digest && !(text_starts_with(digest, DIGEST_SCHEME) &&
                     digest_is_valid(digest + strlen(DIGEST_SCHEME))))
        return error_refuse(err, EINVAL, REASON_BAD_VALUE, "digest is not a SHA-256");
    return 0;
}

SCHEMA(template,
       FIELDS(FIELD(name, OMIT_EMPTY, .fallback_text = ""),
              FIELD(tag, OMIT_EMPTY, .fallback_text = ""), FIELD(aliases, OPTIONAL),
              EMBED(images, template_images), FIELD(env, OPTIONAL), FIELD(user, OPTIONAL),
              FIELD(workdir, OPTIONAL), POINTER(start, start_command, OPTIONAL),
              OBJECT(resources, sandbox_size, OPTIONAL), FIELD(source, OPTIONAL),
              FIELD(layers, OPTIONAL), FIELD(under_layers, OPTIONAL, .most = INT32_MAX),
              FIELD(format, OPTIONAL), FIELD(digest, OMIT_EMPTY, .fallback_text = ""),
              FIELD(size_bytes, OPTIONAL), FIELD(created_at_ms, OPTIONAL)),
       .format = TEMPLATE_FORMAT, .check = check_digest);

const char *template_compute_digest(const struct template *template, struct arena *arena)
{
    struct template covered = {.images = template->images,
                               .env = template->env,
                               .user = template->user,
                               .workdir = template->workdir,
                               .start = template->start,
                               .resources = template->resources};
    auto_buffer struct buffer text = {0};
    struct digest digest;

    message_encode(template_message(&covered), ENCODE_CANONICAL, &text);
    digest_of(buffer_bytes(&text), digest.hex);
    return arena_format(arena, DIGEST_SCHEME "%s", digest.hex);
}

void template_assets(const struct template *template, struct arena *arena, struct digest_list *into)
{
    if (template && *template->images.image.hex)
        LIST_ADD(arena, into, template->images.image);
    if (template && *template->images.under.hex)
        LIST_ADD(arena, into, template->images.under);
}
