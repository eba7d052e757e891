#include "cli/template/docker_login.h"

#include "lib/base/base64.h"
#include "lib/base/program.h"
#include "lib/registry/reference.h"

#define CONFIG_LIMIT (4 * MIB)
#define DOCKER_HUB_KEY "https://index." DOCKER_HUB "/v1/"

/* A key may be a URL. */
static const json_t *find_entry(json_t *entries, const char *host)
{
    const char *key;
    const json_t *entry;

    json_object_foreach (entries, key, entry) {
        const char *name = strstr(key, "://") ? strstr(key, "://") + 3 : key;

        name += text_starts_with(name, "index." DOCKER_HUB) ? strlen("index.") : 0;
        if (strcspn(name, "/") == strlen(host) && text_starts_with(name, host))
            return entry;
    }
    return NULL;
}

static json_t *from_file(const json_t *entry)
{
    const char *identity = json_get_text(entry, "identitytoken", "");
    auto_buffer struct buffer pair = {0};

    if (*identity)
        return json_pack("{ss}", "identity_token", identity);
    if (!base64_decode(bytes_of_text(json_get_text(entry, "auth", "")), &pair) || !pair.len)
        return json_pack("{sO sO}", "username", json_object_get(entry, "username"), "password",
                         json_object_get(entry, "password"));

    char *password = (char *)pair.ptr;
    const char *user = strsep(&password, ":");
    return json_pack("{ss ss}", "username", user, "password", password);
}

static int from_helper(const char *name, const char *host, json_t **ret, struct error *err)
{
    auto_free char *program = text_format("docker-credential-%s", name);
    auto_free char *path = strchr(name, '/') ? NULL : program_find(program);
    auto_buffer struct buffer said = {0};
    auto_json json_t *answer = NULL;
    struct error ignored;

    if (!path)
        return error_say(err, ENOENT, "Docker's config.json names %s, which is not on PATH",
                         program);
    /* A helper fails when it has nothing. What it says may hold the secret, so it is never shown.
     */
    if (program_ask((const char *[]){path, "get", NULL},
                    text_equal(host, DOCKER_HUB) ? DOCKER_HUB_KEY : host, &said, &ignored) < 0 ||
        json_parse(buffer_bytes(&said), &answer, &ignored) < 0)
        return 0;

    const char *user = json_get_text(answer, "Username", ""),
               *secret = json_get_text(answer, "Secret", "");
    *ret = text_equal(user, "<token>") ? json_pack("{ss}", "identity_token", secret)
                                       : json_pack("{ss ss}", "username", user, "password", secret);
    return 0;
}

int docker_login_find(const char *host, json_t **ret, struct error *err)
{
    const char *folder = getenv("DOCKER_CONFIG"), *home = getenv("HOME");
    auto_free char *path = folder && *folder
                               ? text_format("%s/config.json", folder)
                               : text_format("%s/.docker/config.json", home ? home : "");
    auto_buffer struct buffer text = {0};
    auto_json json_t *config = NULL;

    *ret = NULL;
    if (file_read(AT_FDCWD, path, CONFIG_LIMIT, &text, err) < 0)
        return err->code == ENOENT ? 0 : error_pass(err);
    if (text_starts_with(buffer_text(&text), BYTE_ORDER_MARK))
        buffer_drop_front(&text, strlen(BYTE_ORDER_MARK));
    /* The parser's own message would quote the file. */
    if (json_parse(buffer_bytes(&text), &config, err) < 0)
        return error_say(err, EINVAL, "%s is not JSON", path);

    const char *helper =
        json_string_value(find_entry(json_object_get(config, "credHelpers"), host));
    helper = helper ? helper : json_get_text(config, "credsStore", "");
    if (*helper && from_helper(helper, host, ret, err) < 0)
        return error_pass(err);
    *ret = *ret ? *ret : from_file(find_entry(json_object_get(config, "auths"), host));
    return 0;
}
