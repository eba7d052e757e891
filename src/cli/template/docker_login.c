#include "cli/template/docker_login.h"

#include "lib/base/base64.h"
#include "lib/base/program.h"
#include "lib/base/utf8.h"
#include "lib/registry/reference.h"
#include "protocol/cli/docker.h"

#define CONFIG_LIMIT (4 * MIB)
#define DOCKER_HUB_KEY "https://index." DOCKER_HUB "/v1/"

/* Docker's key for a registry is its host, or a URL. */
static bool key_names_host(const char *key, const char *host)
{
    const char *name = strstr(key, "://") ? strstr(key, "://") + 3 : key;

    name += text_starts_with(name, "index." DOCKER_HUB) ? strlen("index.") : 0;
    return strcspn(name, "/") == strlen(host) && text_starts_with(name, host);
}

static const char *helper_for(const struct docker_config *config, const char *host)
{
    FOR_EACH (helper, config->helpers) {
        if (key_names_host(helper->registry, host))
            return helper->name ? helper->name : config->default_helper;
    }
    return config->default_helper;
}

static bool from_file(const struct docker_login *login, struct arena *arena,
                      struct registry_credential *ret)
{
    const char *username = login->username, *password = login->password;
    auto_buffer struct buffer pair = {0};

    if (*login->identity_token) {
        *ret = (struct registry_credential){.identity_token = login->identity_token};
        return true;
    }
    if (base64_decode(bytes_of_text(login->auth), &pair) && pair.len) {
        char *rest = arena_text(arena, buffer_text(&pair));

        username = strsep(&rest, ":");
        password = rest;
    }
    *ret = (struct registry_credential){.username = username, .password = password};
    return username && password && text_is_utf8(username) && text_is_utf8(password);
}

/* Returns as docker_login_find does. */
static int from_helper(const char *name, const char *host, struct arena *arena,
                       struct registry_credential *ret, struct error *err)
{
    auto_free char *program = text_format("docker-credential-%s", name);
    auto_free char *path = strchr(name, '/') ? NULL : program_find(program);
    auto_buffer struct buffer said = {0};
    struct docker_helper_answer answer = {0};
    struct error ignored;

    if (!path)
        return error_say(err, ENOENT, "Docker's config.json names %s, which is not on PATH",
                         program);
    /* A helper fails when it has no credential. Its output may hold the secret, so that is never
     * shown. */
    if (program_ask((const char *[]){path, "get", NULL},
                    text_equal(host, DOCKER_HUB) ? DOCKER_HUB_KEY : host, &said, &ignored) < 0 ||
        docker_helper_answer_decode(buffer_bytes(&said), arena, &answer, &ignored) < 0)
        return 0;
    if (text_equal(answer.username, "<token>"))
        *ret = (struct registry_credential){.identity_token = answer.secret};
    else
        *ret = (struct registry_credential){.username = answer.username, .password = answer.secret};
    return 1;
}

int docker_login_find(const char *host, struct arena *arena, struct registry_credential *ret,
                      struct error *err)
{
    const char *folder = getenv("DOCKER_CONFIG"), *home = getenv("HOME");
    auto_free char *path = folder && *folder
                               ? text_format("%s/config.json", folder)
                               : text_format("%s/.docker/config.json", home ? home : "");
    auto_buffer struct buffer text = {0};
    struct docker_config config = {0};

    if (file_read(AT_FDCWD, path, CONFIG_LIMIT, &text, err) < 0)
        return err->code == ENOENT ? 0 : error_pass(err);
    /* The parser's own message could quote a part of the file, which holds secrets. */
    if (docker_config_decode(bytes_skip_byte_order_mark(buffer_bytes(&text)), arena, &config, err) <
        0)
        return error_say(err, EINVAL, "%s is not JSON", path);

    const char *helper = helper_for(&config, host);
    int found = *helper ? from_helper(helper, host, arena, ret, err) : 0;
    if (found)
        return found;
    FOR_EACH (auth, config.auths) {
        if (key_names_host(auth->registry, host))
            return from_file(&auth->login, arena, ret);
    }
    return 0;
}
