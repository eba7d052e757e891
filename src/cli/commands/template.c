/* Commands that make, list and remove templates. */
#include <stdio.h>

#include "cli/client/references.h"
#include "cli/client/show.h"
#include "cli/commands/commands.h"
#include "cli/sandbox/create_options.h"
#include "cli/template/jobs.h"
#include "cli/template/local_image.h"
#include "cli/terminal/option_values.h"
#include "cli/terminal/print.h"
#include "cli/transfer/tar.h"
#include "lib/base/utf8.h"
#include "lib/dockerfile/dockerfile.h"
#include "lib/dockerfile/ignore.h"
#include "protocol/api/admin.h"

#define SHOWN_DIGEST_LENGTH ((int)sizeof("sha256:") - 1 + 12)

static void add_rows(struct table *table, const struct template_view *template)
{
    FOR_EACH (variant, template->variants) {
        auto_free char *digest = text_format("%.*s", SHOWN_DIGEST_LENGTH, variant->content_hash);
        auto_free char *size =
            text_format("%lld MiB", (long long)(variant->artifact_size_bytes / MIB));
        char age[AGE_SIZE];

        table_row(table, variant->reference, digest, size, format_age(variant->built_at_ms, age));
    }
}

static int list(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    struct template_view_list templates = {0};
    struct table table = {0};

    if (client_open(&client, START_IF_NEEDED, err) < 0)
        return error_pass(err);
    if (option_given(arguments, "json"))
        return show_list(&client, "/v1/templates", "", err);
    if (client_list(&client, "/v1/templates", "", &arena, template_view_list_target(&templates),
                    err) < 0)
        return error_pass(err);
    table_row(&table, "TEMPLATE", "DIGEST", "SIZE", "BUILT");
    FOR_EACH (template, templates)
        add_rows(&table, template);
    table_finish(&table);
    return 0;
}

static const struct option_rule template_options[] = {
    {"start", 0, "COMMAND", "run this before the snapshot, so sandboxes begin with it up"},
    {"ready", 0, "COMMAND", "repeat this until it succeeds, before the snapshot"},
    {"ready-timeout", 0, "DURATION", "how long that may take (default: 5m)"},
    {"cpus", 0, "N", "CPUs of its sandboxes that name none"},
    {"memory", 0, "MIB", "their memory"},
    {"disk", 0, "MIB", "their disk"},
    {"json", 0, NULL, "print JSON"},
    {0},
};

static const struct option_rule registry_options[] = {
    {"insecure", 0, NULL, "let the registry speak plain HTTP"},
    {0},
};

static const struct option_rule build_options[] = {
    {"file", 'f', "FILE", "the Dockerfile (default: the one in DIR)"},
    {"build-arg", 0, "KEY[=VALUE]", "set an ARG, or pass on your variable; repeatable"},
    {"target", 0, "STAGE", "end with this stage"},
    {"allow", 0, "DEST", "what its commands may reach, as for `berth run`; repeatable"},
    {"deny", 0, "DEST", "close part of that; repeatable"},
    {"secret", 0, "NAME", "open its hosts, and set NAME to its placeholder; repeatable"},
    {"no-cache", 0, NULL, "run every step again"},
    {"pull", 0, NULL, "import the images in FROM again"},
    {0},
};

static int read_job_options(const struct arguments *arguments, const char *name,
                            struct job_options *job, struct error *err)
{
    job->name = name;
    job->insecure = option_given(arguments, "insecure");
    job->pull = option_given(arguments, "pull");
    if (!text_is_utf8(name))
        return error_say(err, EINVAL, "a template's name must be UTF-8");
    if (option_read_text(arguments, "start", &job->start, err) < 0 ||
        option_read_text(arguments, "ready", &job->ready, err) < 0 ||
        read_size(arguments, &job->resources.size, err) < 0)
        return error_pass(err);
    return option_read_duration(arguments, "ready-timeout", &job->ready_timeout_ms, err);
}

static int print_variant(const struct arguments *arguments, const struct variant_view *variant)
{
    if (option_given(arguments, "json"))
        print_whole(variant->whole);
    else
        print_line(variant->reference);
    return 0;
}

/* If the source names a path, this returns the path for the caller to free, and gives the name of
 * the image that is chosen in it. Otherwise it returns NULL. */
static char *local_path(const char *source, const char **ret_choice)
{
    static const char *const schemes[] = {"oci:", "oci-archive:", "docker-archive:"};
    bool must_be = text_equal(source, "-") || strchr("./", *source);

    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (text_starts_with(source, schemes[i])) {
            source += strlen(schemes[i]);
            must_be = true;
        }
    }
    *ret_choice = NULL;
    /* A plain word is always an image's name, even if a folder here has that name too. */
    if (!must_be && !strpbrk(source, "./"))
        return NULL;
    if (file_exists(AT_FDCWD, source))
        return text_copy(source);
    for (const char *colon = source; (colon = strchr(colon, ':'));) {
        auto_free char *path = bytes_to_text(bytes_of(source, colon++ - source));
        if (file_exists(AT_FDCWD, path)) {
            *ret_choice = colon;
            return take_pointer(path);
        }
    }
    return must_be || strstr(source, ".tar") ? text_copy(source) : NULL;
}

static int import(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    const char *choice;
    auto_free char *path = local_path(arguments->operands[1], &choice);
    struct import_body body = {.image = path ? NULL : arguments->operands[1]};
    struct variant_view variant = {0};

    if (read_job_options(arguments, arguments->operands[0], &body.job, err) < 0 ||
        client_open(&client, START_IF_NEEDED, err) < 0 ||
        (path && local_image_send(&client, path, choice, &arena, &body, err) < 0) ||
        job_import(&client, body, &arena, &variant, err) < 0)
        return error_pass(err);
    return print_variant(arguments, &variant);
}

/* Returns the real path for the caller to free, or NULL. */
static char *find_dockerfile(const char *given, const char *folder)
{
    static const char *const names[] = {"Dockerfile", "dockerfile", "Containerfile"};
    char *found = given ? realpath(given, NULL) : NULL;

    for (size_t i = 0; !given && !found && i < COUNT_OF(names); i++) {
        auto_free char *path = text_format("%s/%s", folder, names[i]);
        found = realpath(path, NULL);
    }
    return found;
}

/* Packs the build's context, and returns a descriptor of the archive. */
static int pack_context(const char *given, const char *folder_path, struct error *err)
{
    const char *scratch = getenv("TMPDIR");
    auto_fd int folder = folder_open(AT_FDCWD, folder_path, err);
    auto_free char *dockerfile = find_dockerfile(given, folder_path);
    auto_buffer struct buffer patterns = {0};

    if (folder < 0)
        return error_pass(err);
    if (!dockerfile)
        return given ? error_set(err, errno, "--file %s", given)
                     : error_say(err, ENOENT, "%s has no Dockerfile; name one with --file",
                                 folder_path);

    auto_free char *own_list = text_format("%s.dockerignore", dockerfile);
    if (file_read(folder, file_exists(folder, own_list) ? own_list : ".dockerignore",
                  DOCKERFILE_LIMIT, &patterns, err) < 0 &&
        err->code != ENOENT)
        return error_pass(err);
    /* A file in UTF-16 would exclude nothing, so the files that it should hide would be sent. */
    if (patterns.len && memchr(patterns.ptr, '\0', patterns.len))
        return error_say(err, EINVAL, ".dockerignore holds a NUL; save it as UTF-8, not UTF-16");

    auto_arena struct arena arena = {0};
    struct text_list ignored = ignore_parse(buffer_bytes(&patterns), &arena);
    auto_fd int files =
        open(scratch && *scratch ? scratch : "/var/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (files < 0)
        return error_set(err, errno, "make a file under TMPDIR");
    return tar_pack_context(folder, ignored, dockerfile, files, err) < 0 ? error_pass(err)
                                                                         : take_fd(&files);
}

static int build(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    struct build_options options = {.dockerfile = CONTEXT_HIDDEN_DOCKERFILE,
                                    .no_cache = option_given(arguments, "no-cache")};
    struct variant_view variant = {0};

    if (read_job_options(arguments, arguments->operands[0], &options.job, err) < 0 ||
        option_read_text(arguments, "target", &options.target, err) < 0 ||
        option_read_variables(arguments, "build-arg", &arena, &options.build_args, err) < 0 ||
        option_read_list(arguments, "secret", &arena, &options.secrets, err) < 0 ||
        read_policy(arguments, &arena, &options.network_policy, err) < 0)
        return error_pass(err);

    auto_fd int files = pack_context(option_value(arguments, "file"), arguments->operands[1], err);
    if (files < 0 || client_open(&client, START_IF_NEEDED, err) < 0 ||
        job_build(&client, options, files, &arena, &variant, err) < 0)
        return error_pass(err);
    return print_variant(arguments, &variant);
}

static int tag(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    struct tag_body body = {.source = arguments->operands[0]};
    struct request request = {"POST", "/v1/templates:tag", tag_body_message(&body),
                              .time_limit_s = FOREVER};
    struct variant_view variant = {0};

    if (read_job_options(arguments, arguments->operands[1], &body.job, err) < 0 ||
        client_open(&client, START_IF_NEEDED, err) < 0 ||
        client_call(&client, &request, &arena, variant_view_target(&variant), err) < 0)
        return error_pass(err);
    return print_variant(arguments, &variant);
}

static int find_path(struct client *client, const char *reference, char **ret, struct error *err)
{
    auto_free char *copy = text_copy(reference);
    char *release = copy;
    auto_free char *name = url_escaped(strsep(&release, ":"));
    auto_free char *escaped = url_escaped(release ? release : "");

    *ret = text_format("/v1/templates/%s%s%s", name, release ? "?tag=" : "", escaped);
    return 0;
}

static int remove_templates(const struct arguments *arguments, struct error *err)
{
    return remove_all(arguments->operands, find_path, delete_path, err);
}

static int prune(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    struct freed_view result = {0};
    char size[SIZE_TEXT_SIZE];

    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        client_call(&client, &(struct request){"POST", "/v1/templates:prune"}, &arena,
                    freed_view_target(&result), err) < 0)
        return error_pass(err);
    print_notice("freed %s", format_size(result.freed_bytes, size));
    return 0;
}

const struct command template_commands[] = {
    {.name = "template import",
     .synopsis = "NAME[:TAG] SOURCE",
     .summary = "Make a template of a container image",
     .details =
         "SOURCE is an image in a registry, or a path: an OCI layout, what `docker save`\n"
         "writes, or a tarball of a root (- for stdin). PATH:NAME picks one of several images.\n\n"
         "  berth template import python python:3.13-slim",
     .options = {registry_options, template_options},
     .min_operands = 2,
     .max_operands = 2,
     .run = import},
    {.name = "template build",
     .synopsis = "NAME[:TAG] DIR",
     .summary = "Make a template of a Dockerfile",
     .details =
         "Its commands run in a VM whose network is closed but for what --allow opens. FROM\n"
         "takes a template or an image.\n\n"
         "  berth template build app . --allow deb.debian.org --start 'app serve'",
     .options = {build_options, registry_options, template_options},
     .min_operands = 2,
     .max_operands = 2,
     .run = build},
    {.name = "template tag",
     .synopsis = "TEMPLATE NAME[:TAG]",
     .summary = "Give a template another name, and perhaps other settings",
     .options = {template_options},
     .min_operands = 2,
     .max_operands = 2,
     .run = tag},
    {.name = "template ls",
     .summary = "List what sandboxes can start from",
     .options = {json_options},
     .run = list},
    {.name = "template rm",
     .synopsis = "NAME[:TAG]...",
     .summary = "Delete templates; their sandboxes are not affected",
     .details = "A name alone deletes all of its tags.",
     .min_operands = 1,
     .max_operands = ANY_NUMBER,
     .run = remove_templates},
    {.name = "template prune",
     .summary = "Empty the cache of layers and build steps",
     .run = prune},
    {0},
};
