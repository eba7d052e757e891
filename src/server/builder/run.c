/* RUN, with its heredocs and its mounts. */
#include "lib/policy/secrets.h"
#include "protocol/link/build_ops.h"
#include "server/builder/stage.h"

#define MOUNT_LIMIT 32
#define STEP_SCRATCH BUILD_SCRATCH "/step"
#define SCRIPT_PATH "/run/berth/script"

struct mount {
    char *target;
    char *source;          /* on the bench */
    char *owner;           /* or NULL */
    struct copy_plan plan; /* that fills the source; with no sources it is a folder */
};

struct run {
    json_t *start;
    json_t *script; /* to run as a file, or NULL */
    struct mount mounts[MOUNT_LIMIT];
    size_t mount_count;
};

static void run_free(struct run *run)
{
    json_decref(run->start);
    json_decref(run->script);
    for (size_t i = 0; i < run->mount_count; i++) {
        free(run->mounts[i].target);
        free(run->mounts[i].source);
        free(run->mounts[i].owner);
        json_decref(run->mounts[i].plan.sources);
    }
}

/* "a=b,c" as an object. */
static json_t *parse_options(char *text)
{
    json_t *options = json_object();

    for (char *value; (value = strsep(&text, ","));) {
        const char *name = strsep(&value, "=");

        name = text_equal(name, "dst") || text_equal(name, "destination") ? "target"
               : text_equal(name, "src")                                  ? "source"
                                                                          : name;
        json_object_set_new(options, name, json_string(value ? value : "true"));
    }
    return options;
}

/* The command gets the placeholder, as in any sandbox. 1 if that is to be a file. */
static int plan_secret(struct stage *stage, struct run *run, json_t *options, struct mount *mount,
                       struct error *err)
{
    const json_t *names = stage->build->request->secrets;
    const char *target = json_get_text(options, "target", NULL);
    const char *variable = json_get_text(options, "env", NULL);
    const char *id = json_get_text(options, "id", target ? basename(target) : "");
    char placeholder[PLACEHOLDER_SIZE];
    size_t index = 0;

    while (index < json_array_size(names) &&
           !text_equal(json_string_value(json_array_get(names, index)), id))
        index++;
    if (index == json_array_size(names))
        return text_equal(json_get_text(options, "required", ""), "true")
                   ? bad_dockerfile(err, "the step needs --secret %.128s", id)
                   : 0;
    secret_placeholder(id, placeholder);
    if (variable)
        json_object_set_new(json_object_get(run->start, "env"), variable, json_string(placeholder));
    if (variable && !target)
        return 0;
    if (!target)
        json_object_set_new(options, "target", json_sprintf("/run/secrets/%s", id));
    mount->plan.sources = json_pack("[{ss ss}]", "name", "secret", "content", placeholder);
    return 1;
}

/* 1 if there is something to mount. */
static int plan_source(struct stage *stage, struct run *run, json_t *options, struct mount *mount,
                       struct error *err)
{
    const char *type = json_get_text(options, "type", "bind"),
               *from = json_get_text(options, "from", NULL);
    char digest[DIGEST_SIZE];

    digest_of(bytes_of_text(json_get_text(options, "id", json_get_text(options, "target", ""))),
              digest);
    mount->source = text_equal(type, "cache") ? text_format(BUILD_SCRATCH "/cache/%s", digest)
                                              : text_format(STEP_SCRATCH "/%zu", run->mount_count);
    mount->plan = (struct copy_plan){.destination = mount->source,
                                     .mode = text_equal(type, "tmpfs") ? 01777 : -1};
    if (text_equal(type, "secret"))
        return plan_secret(stage, run, options, mount, err);
    if (text_equal(type, "bind")) {
        mount->plan.sources = json_pack("[s]", json_get_text(options, "source", "."));
        return from && stage_find_source(stage, from, &mount->plan.from, err) < 0 ? error_pass(err)
                                                                                  : 1;
    }
    if (from || (!text_equal(type, "cache") && !text_equal(type, "tmpfs")))
        return bad_dockerfile(err, "--mount=type=%.32s%s is not supported", type,
                              from ? " with from" : "");
    return 1;
}

static int plan_mount(struct stage *stage, struct run *run, char *text, json_t *descriptions,
                      struct error *err)
{
    auto_json json_t *options = parse_options(text);
    json_t *description = NULL;

    if (run->mount_count == MOUNT_LIMIT)
        return bad_dockerfile(err, "a RUN has at most %d mounts", MOUNT_LIMIT);

    struct mount *mount = &run->mounts[run->mount_count++];
    int wanted = plan_source(stage, run, options, mount, err);
    if (wanted <= 0)
        return wanted;
    if (!json_object_get(options, "target"))
        return bad_dockerfile(err, "a mount needs a target");
    mount->target = stage_path(stage, json_get_text(options, "target", ""));
    if (json_object_get(options, "uid") || json_object_get(options, "gid"))
        mount->plan.owner = mount->owner = text_format("%s:%s", json_get_text(options, "uid", "0"),
                                                       json_get_text(options, "gid", "0"));
    if (copy_parse_mode(json_get_text(options, "mode", NULL), &mount->plan.mode, err) < 0 ||
        (mount->plan.sources && copy_describe(stage, &mount->plan, &description, err) < 0))
        return error_pass(err);
    return json_array_append_new(descriptions, json_pack("[O o?]", options, description));
}

static json_t *plan_argv(const struct stage *stage, const json_t *instruction, struct run *run)
{
    const json_t *heredocs = json_object_get(instruction, "heredocs");
    const char *text = json_get_text(instruction, "text", "");
    auto_free char *lone = heredoc_name(text);
    auto_buffer struct buffer script = {0};

    if (json_object_get(instruction, "list"))
        return json_incref(json_object_get(instruction, "list"));
    buffer_printf(&script, "%s",
                  lone ? json_get_text(json_array_get(heredocs, 0), "content", "") : text);
    for (size_t i = 0; !lone && i < json_array_size(heredocs); i++)
        buffer_printf(&script, "\n%s%s", json_get_text(json_array_get(heredocs, i), "content", ""),
                      json_get_text(json_array_get(heredocs, i), "name", ""));
    if (lone && text_starts_with(buffer_text(&script), "#!")) {
        run->script = json_pack("[{ss ss}]", "name", "script", "content", buffer_text(&script));
        return json_pack("[s]", SCRIPT_PATH);
    }

    json_t *argv = json_copy(stage->shell);
    json_array_append_new(argv, json_string(buffer_text(&script)));
    return argv;
}

static int attach(struct stage *stage, struct mount *mount, struct error *err)
{
    struct copy_plan *plan = &mount->plan;

    if ((plan->sources ? copy_perform(stage, plan, err)
                       : copy_make_folder(stage, mount->source, mount->owner,
                                          plan->mode < 0 ? 0755 : plan->mode, err)) < 0)
        return error_pass(err);
    return build_vm_call(stage, "file.mount",
                         json_pack("{ss ss}", "path", mount->target, "new_path", mount->source),
                         NULL, err);
}

static int perform(struct stage *stage, void *context, struct error *err)
{
    struct run *run = context;

    if (run->script &&
        copy_perform(
            stage,
            &(struct copy_plan){.sources = run->script, .destination = SCRIPT_PATH, .mode = 0755},
            err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < run->mount_count; i++) {
        if (run->mounts[i].target && attach(stage, &run->mounts[i], err) < 0)
            return error_pass(err);
    }
    if (build_vm_run(stage, json_incref(run->start), err) < 0)
        return error_pass(err);
    for (size_t i = run->mount_count; i--;) {
        if (run->mounts[i].target &&
            build_vm_call(stage, "file.mount", json_pack("{ss}", "path", run->mounts[i].target),
                          NULL, err) < 0)
            return error_pass(err);
    }
    return run->mount_count
               ? build_vm_call(stage, "file.remove",
                               json_pack("{ss sb}", "path", STEP_SCRATCH, "recursive", true), NULL,
                               err)
               : 0;
}

int stage_run(struct stage *stage, const json_t *instruction, struct error *err)
{
    __attribute__((cleanup(run_free))) struct run run = {0};
    auto_json json_t *mounts = json_array();
    auto_free char *network = NULL;

    if (stage_flag(stage, instruction, "network", 0, &network, err) < 0)
        return error_pass(err);
    if (network && !text_equal(network, "default"))
        return bad_dockerfile(
            err, "RUN --network=%.32s is not supported; the build's policy holds for every step",
            network);
    run.start =
        json_pack("{so so ss ss}", "argv", plan_argv(stage, instruction, &run), "env",
                  stage_variables(stage), "cwd", json_get_text(stage->template, "workdir", "/"),
                  "user", json_get_text(stage->template, "user", "root"));
    for (size_t i = 0;; i++) {
        auto_free char *options = NULL;

        if (stage_flag(stage, instruction, "mount", i, &options, err) < 0 ||
            (options && plan_mount(stage, &run, options, mounts, err) < 0))
            return error_pass(err);
        if (!options)
            break;
    }
    return stage_step(stage, json_pack("[O O? O]", run.start, run.script, mounts), perform, &run,
                      err);
}
