/* Stages, and the instructions that change only their settings. */
#include <ctype.h>
#include <strings.h>

#include "lib/dockerfile/ignore.h"
#include "protocol/reasons.h"
#include "server/builder/import.h"
#include "server/builder/stage.h"

#define BUILD_VM_MEMORY_MIB 2048
#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define VARIABLES_LIMIT (512 * KIB)

json_t *stage_variables(const struct stage *stage)
{
    json_t *variables = json_copy(stage->arguments);

    (void)json_object_update(variables, json_object_get(stage->template, "env"));
    return variables;
}

int stage_expand(const struct stage *stage, const char *word, char **ret, struct error *err)
{
    auto_json json_t *variables = stage_variables(stage);

    return word_expand(word, &(struct expansion){variables, stage->build->escape}, ret, err);
}

int stage_flag(const struct stage *stage, const json_t *instruction, const char *name, size_t index,
               char **ret, struct error *err)
{
    const json_t *values = json_object_get(json_object_get(instruction, "flags"), name);
    const char *value = json_string_value(json_array_get(values, index));

    return value ? stage_expand(stage, value, ret, err) : 0;
}

char *stage_path(const struct stage *stage, const char *path)
{
    auto_free char *joined = text_format(
        "%s/%s", *path == '/' ? "" : json_get_text(stage->template, "workdir", ""), path);
    auto_free char *clean = path_simplified(joined);

    return text_format("/%s", clean);
}

/* Of ENV, LABEL and ARG. A name alone gets null. All are expanded before any is set. */
static int read_pairs(const struct stage *stage, const json_t *instruction, json_t *pairs,
                      struct error *err)
{
    const char *text = json_get_text(instruction, "text", "");
    bool is_argument = text_equal(json_get_text(instruction, "keyword", ""), "ARG");
    size_t first = strcspn(text, " \t=");
    auto_json json_t *words =
        is_argument || text[first] == '=' || !text[first]
            ? words_split(text, stage->build->escape)
            : json_pack("[o]", json_sprintf("%.*s=%s", (int)first, text,
                                            text + first + strspn(text + first, " \t")));

    for (size_t i = 0; i < json_array_size(words); i++) {
        auto_free char *word = text_copy(json_string_value(json_array_get(words, i)));
        auto_free char *name = NULL, *value = NULL;
        char *given = word;

        if (stage_expand(stage, strsep(&given, "="), &name, err) < 0 ||
            (given && stage_expand(stage, given, &value, err) < 0))
            return error_pass(err);
        if (!*name || (!given && !is_argument))
            return bad_dockerfile(err,
                                  "write NAME=VALUE, with quotes around a value that has spaces");
        json_object_set_new(pairs, name,
                            value ? json_from_bytes(bytes_of_text(value)) : json_null());
        if (json_dumpb(pairs, NULL, 0, JSON_COMPACT) > VARIABLES_LIMIT)
            return bad_dockerfile(err, "the values have over %d bytes", (int)VARIABLES_LIMIT);
    }
    return 0;
}

static int set_pairs(struct stage *stage, const json_t *instruction, struct error *err)
{
    const char *keyword = json_get_text(instruction, "keyword", ""), *name;
    json_t *into = text_equal(keyword, "ARG")   ? stage->arguments
                   : text_equal(keyword, "ENV") ? json_object_get(stage->template, "env")
                                                : stage->labels;
    auto_json json_t *pairs = json_object();
    json_t *value;

    if (read_pairs(stage, instruction, pairs, err) < 0)
        return error_pass(err);
    json_object_foreach (pairs, name, value) {
        json_t *given = into == stage->arguments
                            ? json_object_get(stage->build->request->arguments, name)
                            : NULL;

        (void)json_object_set(into, name,
                              given                 ? given
                              : json_is_null(value) ? json_object_get(stage->build->arguments, name)
                                                    : value);
    }
    if (json_dumpb(into, NULL, 0, JSON_COMPACT) > VARIABLES_LIMIT)
        return bad_dockerfile(err, "the values have over %d bytes", (int)VARIABLES_LIMIT);
    return 0;
}

static int make_workdir(struct stage *stage, void *unused, struct error *err)
{
    return copy_make_folder(stage, json_get_text(stage->template, "workdir", "/"),
                            json_get_text(stage->template, "user", NULL), 0755, err);
}

static int set_user_or_workdir(struct stage *stage, const json_t *instruction, struct error *err)
{
    auto_free char *word = NULL;

    if (stage_expand(stage, json_get_text(instruction, "text", ""), &word, err) < 0)
        return error_pass(err);
    if (text_equal(json_get_text(instruction, "keyword", ""), "USER"))
        return json_object_set_new(stage->template, "user", json_from_bytes(bytes_of_text(word)));

    auto_free char *path = stage_path(stage, word);
    json_object_set_new(stage->template, "workdir", json_from_bytes(bytes_of_text(path)));
    return stage_step(stage, json_pack("[s O?]", path, json_object_get(stage->template, "user")),
                      make_workdir, NULL, err);
}

static int set_shell(struct stage *stage, const json_t *instruction, struct error *err)
{
    if (!json_array_size(json_object_get(instruction, "list")))
        return bad_dockerfile(err, "SHELL takes a JSON array, such as [\"bash\", \"-c\"]");
    json_decref(stage->shell);
    stage->shell = json_incref(json_object_get(instruction, "list"));
    return 0;
}

static int carry_out(struct stage *stage, const json_t *instruction, struct error *err)
{
    static const struct {
        const char *keyword;
        int (*run)(struct stage *stage, const json_t *instruction, struct error *err);
    } actions[] = {
        {"RUN", stage_run},
        {"COPY", stage_copy},
        {"ADD", stage_copy},
        {"ARG", set_pairs},
        {"ENV", set_pairs},
        {"LABEL", set_pairs},
        {"USER", set_user_or_workdir},
        {"WORKDIR", set_user_or_workdir},
        {"SHELL", set_shell},
    };
    const char *keyword = json_get_text(instruction, "keyword", "");

    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (text_equal(keyword, actions[i].keyword))
            return actions[i].run(stage, instruction, err);
    }
    return job_say(stage->build->job, err, "  no effect in a template%s",
                   text_equal(keyword, "CMD") || text_equal(keyword, "ENTRYPOINT") ? "; see --start"
                                                                                   : "");
}

static struct stage *add_stage(struct build *build, const json_t *from, size_t first,
                               const char *name)
{
    struct stage *stage = &build->stages[build->stage_count++];

    *stage = (struct stage){build,
                            from,
                            first,
                            name ? text_copy(name) : NULL,
                            .arguments = json_object(),
                            .labels = json_object(),
                            .shell = json_pack("[ss]", "/bin/sh", "-c"),
                            .build_vm = -1};
    return stage;
}

/* A template of that name comes before an image of that name. */
static int begin_from_image(struct stage *stage, const char *name, struct error *err)
{
    struct job unnamed = *stage->build->job;
    auto_json json_t *base = NULL;

    unnamed.name = NULL;
    unnamed.wishes = NULL;
    stage->is_from_scratch = text_equal(name, "scratch");
    if (stage->is_from_scratch
            ? job_call(&unnamed, "template.pack", json_pack("{s[]}", "layers"), &base, err) < 0
            : (strchr(name, '/') ||
               control_find_template(unnamed.control, unnamed.caller, name, &base, err) < 0) &&
                  import_image(&unnamed, name, &base, err) < 0)
        return error_pass(err);

    static const char *const inherited[] = {"user", "workdir", "start", "resources"};
    json_t *env = json_pack("{ss}", "PATH", DEFAULT_PATH);
    (void)json_object_update(env, json_object_get(base, "env"));
    stage->template = template_images(base);
    json_object_set_new(stage->template, "env", env);
    for (size_t i = 0; i < COUNT_OF(inherited); i++)
        (void)json_object_set(stage->template, inherited[i], json_object_get(base, inherited[i]));
    return 0;
}

static struct stage *find_named(struct build *build, size_t from, size_t to, const char *name)
{
    for (; from < to; from++) {
        if (build->stages[from].name && strcasecmp(build->stages[from].name, name) == 0)
            return &build->stages[from];
    }
    return NULL;
}

static int build_stage(struct stage *stage, struct error *err);

static int begin_stage(struct stage *stage, struct error *err)
{
    struct build *build = stage->build;
    const struct stage outside = {build, .arguments = build->arguments};
    auto_json json_t *words = words_split(json_get_text(stage->from, "text", ""), build->escape);
    auto_free char *name = NULL, *platform = NULL;

    if (stage_expand(&outside, json_string_value(json_array_get(words, 0)), &name, err) < 0 ||
        stage_flag(&outside, stage->from, "platform", 0, &platform, err) < 0)
        return error_pass(err);
    if (platform && !text_starts_with(platform, "linux/amd64") &&
        !text_equal(platform, "linux/x86_64"))
        return bad_dockerfile(err, "berth runs linux/amd64, not %.64s", platform);

    struct stage *parent = find_named(build, 0, stage - build->stages, name);
    if (!parent)
        return begin_from_image(stage, name, err);
    if (build_stage(parent, err) < 0)
        return error_pass(err);
    stage->template = json_deep_copy(parent->template);
    stage->is_from_scratch = parent->is_from_scratch;
    json_decref(stage->shell);
    stage->shell = json_incref(parent->shell);
    json_object_update(stage->arguments, parent->arguments);
    json_object_update(stage->labels, parent->labels);
    memcpy(stage->key, parent->key, sizeof(stage->key));
    close_fd(&parent->build_vm);
    return 0;
}

/* Only a stage that something needs is built. */
static int build_stage(struct stage *stage, struct error *err)
{
    const struct build *build = stage->build;

    for (size_t i = stage->first; !stage->is_done; i++) {
        const json_t *instruction = json_array_get(build->instructions, i);
        const char *keyword = json_get_text(instruction, "keyword", "FROM");
        int line = (int)json_get_integer(instruction, "line", 0);

        stage->is_done = i > stage->first && text_equal(keyword, "FROM");
        if (!stage->is_done && (job_say(build->job, err, "[line %d] %s %s", line, keyword,
                                        json_get_text(instruction, "text", "")) < 0 ||
                                (i == stage->first ? begin_stage(stage, err)
                                                   : carry_out(stage, instruction, err)) < 0))
            return text_starts_with(err->text, "line ") ||
                           error_is(err, REASON_REGISTRY_UNAUTHORIZED)
                       ? error_pass(err)
                       : error_wrap(err, "line %d", line);
    }
    return 0;
}

int stage_find_source(struct stage *stage, const char *name, struct stage **ret, struct error *err)
{
    struct build *build = stage->build;
    size_t own = stage - build->stages;
    int64_t number;
    bool is_number = text_to_integer(name, 0, (int64_t)own - 1, &number);
    bool is_later = find_named(build, own, build->declared_count, name) != NULL;
    struct stage *found = is_number ? &build->stages[number] : find_named(build, 0, own, name);

    if (!is_number && !found && is_later)
        return bad_dockerfile(err, "the stage %.64s must come before this one", name);
    if (!is_number && !found)
        found = find_named(build, build->declared_count, build->stage_count, name);
    if (!is_number && !found) {
        if (build->stage_count == COUNT_OF(build->stages))
            return bad_dockerfile(err, "a Dockerfile copies from at most %d images", STAGE_LIMIT);
        found = add_stage(build, NULL, 0, name);
        found->is_done = true;
        if (begin_from_image(found, name, err) < 0)
            return error_pass(err);
    }
    /* The cache has their disks, and a VM for each would add up. */
    for (struct stage *other = build->stages; other < build->stages + build->stage_count; other++) {
        if (other != found && other->is_done)
            close_fd(&other->build_vm);
    }
    *ret = found;
    return build_stage(found, err);
}

static int declare_stages(struct build *build, struct error *err)
{
    struct stage outside = {build, .arguments = build->arguments};
    const json_t *instruction;
    size_t index;

    json_array_foreach (build->instructions, index, instruction) {
        auto_json json_t *words =
            words_split(json_get_text(instruction, "text", ""), build->escape);
        const char *as = json_string_value(json_array_get(words, 1));
        int line = (int)json_get_integer(instruction, "line", 0);

        if (!text_equal(json_get_text(instruction, "keyword", ""), "FROM")) {
            if (!build->stage_count && set_pairs(&outside, instruction, err) < 0)
                return error_wrap(err, "line %d", line);
            continue;
        }
        if (as && (strcasecmp(as, "AS") != 0 || json_array_size(words) != 3))
            return bad_dockerfile(err, "line %d: write FROM IMAGE [AS NAME]", line);
        add_stage(build, instruction, index, json_string_value(json_array_get(words, 2)));
    }
    build->declared_count = build->stage_count;
    return 0;
}

/* The result lies over the bottom image of what it began with, which templates then share. */
static int take_changes(struct stage *stage, struct error *err)
{
    json_t *template = stage->template, *under = json_object_get(template, "under");
    auto_json json_t *exported = NULL;

    if (job_say(stage->build->job, err, "Packing the image") < 0 ||
        build_vm_call(stage, "bench.export", json_object(), &exported, err) < 0)
        return error_pass(err);
    if (!stage->is_from_scratch && !under)
        json_object_set(template, "under", json_object_get(template, "image"));
    return json_object_update(template, exported);
}

static void build_free(struct build *build)
{
    for (struct stage *stage = build->stages; stage < build->stages + build->stage_count; stage++) {
        close_fd(&stage->build_vm);
        free(stage->name);
        json_decref(stage->template);
        json_decref(stage->arguments);
        json_decref(stage->labels);
        json_decref(stage->shell);
    }
    json_decref(build->arguments);
    json_decref(build->resources);
}

static json_int_t build_vm_size(const struct job *job, const char *key, int64_t least)
{
    int64_t wished = json_get_integer(job->wishes, key, 0);

    return wished > least ? wished : least;
}

int build_template(const struct job *job, const struct build_request *request, json_t **ret,
                   struct error *err)
{
    auto_json json_t *parsed = NULL;

    if (dockerfile_parse(request->dockerfile, &parsed, err) < 0)
        return error_pass(err);

    __attribute__((cleanup(build_free))) struct build build = {
        job,
        request,
        json_object_get(parsed, "instructions"),
        (char)json_get_integer(parsed, "escape", 0),
        json_pack("{ss ss ss ss ss ss ss}", "TARGETPLATFORM", "linux/amd64", "TARGETOS", "linux",
                  "TARGETARCH", "amd64", "TARGETVARIANT", "", "BUILDPLATFORM", "linux/amd64",
                  "BUILDOS", "linux", "BUILDARCH", "amd64"),
        json_pack("{sI sI sI}", "vcpus", build_vm_size(job, "vcpus", job->config->cpus),
                  "memory_mib", build_vm_size(job, "memory_mib", BUILD_VM_MEMORY_MIB), "disk_mib",
                  build_vm_size(job, "disk_mib", job->config->disk_mib))};
    if (declare_stages(&build, err) < 0)
        return error_pass(err);
    if (!build.stages[0].build)
        return bad_dockerfile(err, "the Dockerfile has no FROM");

    struct stage *last = request->target
                             ? find_named(&build, 0, build.declared_count, request->target)
                             : &build.stages[build.declared_count - 1];
    if (!last)
        return bad_dockerfile(err, "the Dockerfile has no stage %.64s", request->target);
    if (build_stage(last, err) < 0 || (*last->key && take_changes(last, err) < 0))
        return error_pass(err);
    for (size_t i = 0; i < build.stage_count; i++)
        close_fd(&build.stages[i].build_vm);
    return job_publish(job, last->template, last->labels, ret, err);
}
