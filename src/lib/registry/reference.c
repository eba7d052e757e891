#include "lib/registry/reference.h"

#include <ctype.h>
#include <stdio.h>

#include "protocol/reasons.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz0123456789"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NAME_LIMIT 128

static bool is_made_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

static bool is_repository(const char *text)
{
    for (const char *at = text; at; at = strchr(at, '/')) {
        at += at != text || *at == '/';
        if (!isalnum((unsigned char)*at))
            return false;
    }
    return *text != '/' && is_made_of(text, LOWER "._-/");
}

int reference_parse(const char *text, struct reference *ret, struct error *err)
{
    auto_free char *copy = text_copy(text + (text_starts_with(text, "docker://") ? 9 : 0));
    char *digest = copy, *name = strsep(&digest, "@"), *slash = strchr(name, '/');
    const char *host = DOCKER_HUB;

    if (slash && (strcspn(name, ".:" UPPER) < (size_t)(slash - name) ||
                  text_starts_with(name, "localhost/")))
        host = strsep(&name, "/");
    char *tag = name;
    name = strsep(&tag, ":");
    host = text_equal(host, "index." DOCKER_HUB) ? DOCKER_HUB : host;

    auto_free char *repository = text_format(
        "%s%s", text_equal(host, DOCKER_HUB) && !strchr(name, '/') ? "library/" : "", name);
    *ret = (struct reference){0};
    if (*host == '.' || !is_made_of(host, LOWER UPPER ".-:[]") ||
        !text_set(ret->host, sizeof(ret->host), host) || !is_repository(repository) ||
        !text_set(ret->repository, sizeof(ret->repository), repository) ||
        (tag && (!is_made_of(tag, LOWER UPPER "._-") || *tag == '.')) ||
        !text_set(ret->tag, sizeof(ret->tag), tag ? tag : DEFAULT_TAG) ||
        (digest && (!text_starts_with(digest, "sha256:") || !digest_is_valid(digest + 7))))
        return error_refuse(err, EINVAL, REASON_BAD_IMAGE,
                            "\"%.200s\" names no image; write [HOST/]NAME[:TAG][@sha256:DIGEST], "
                            "with the name in lower case",
                            /* What stands before an @ may be a password. */
                            strchr(text, '@') ? strrchr(text, '@') : text);
    text_set(ret->digest, sizeof(ret->digest), digest ? digest + 7 : "");
    return 0;
}

char *reference_format(const struct reference *reference)
{
    return text_format("%s/%s%s%s", reference->host, reference->repository,
                       *reference->digest ? "@sha256:" : ":",
                       *reference->digest ? reference->digest : reference->tag);
}

char *reference_template(const struct reference *reference)
{
    auto_free char *name = text_format("%s/%s", reference->host, reference->repository);
    char digest[DIGEST_SIZE];

    digest_of(bytes_of_text(name), digest);
    bool is_ambiguous = strchr(name, '_') || strlen(name) > NAME_LIMIT;
    for (char *at = name; (at = strpbrk(at, "/:[]"));)
        *at = '_';
    return text_format("%.*s%s%.*s:%s", is_ambiguous ? NAME_LIMIT - 13 : NAME_LIMIT, name,
                       is_ambiguous ? "-" : "", is_ambiguous ? 12 : 0, digest,
                       *reference->digest ? reference->digest : reference->tag);
}
