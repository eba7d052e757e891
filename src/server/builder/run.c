#include "server/builder/run.h"

#include "lib/base/utf8.h"
#include "lib/policy/secrets.h"
#include "protocol/guest_calls/file.h"
#include "protocol/link/build_ops.h"
#include "server/builder/build_vm.h"

#define MOUNT_LIMIT 32
#define STEP_SCRATCH BUILD_SCRATCH "/step"
#define SCRIPT_PATH "/run/berth/script"

struct planner {
    const struct stage *stage;
    struct arena *arena;
    struct run_plan run;
};

/* Reads "a=b,c", in which c has the value "true". */
static struct text_map parse_options(const char *flag, struct arena *arena)
{
    auto_variables struct variables options = {0};
    char *text = arena_text(arena, flag);

    for (char *value; (value = strsep(&text, ","));) {
        const char *name = strsep(&value, "=");

        name = text_equal(name, "dst") || text_equal(name, "destination") ? "target"
               : text_equal(name, "src")                                  ? "source"
                                                                          : name;
        if (text_is_utf8(name) && text_is_utf8(value))
            variables_set(&options, name, value ? value : "true");
    }

    struct text_map borrowed = variables_list(&options, arena);
    return text_map_clone(&borrowed, arena);
}

static const char *option_or(const struct run_mount *mount, const char *name, const char *fallback)
{
    const char *value = text_map_get(mount->options, name);

    return value ? value : fallback;
}

/* The command gets the secret's placeholder, as in any sandbox: in a variable, in a file or both.
 * Returns 1 if there is a file to mount. */
static int plan_secret(struct planner *planner, struct run_mount *mount, struct error *err)
{
    struct arena *arena = planner->arena;
    const char *target = option_or(mount, "target", NULL);
    const char *variable = option_or(mount, "env", NULL);
    const char *id = option_or(mount, "id", target ? basename(target) : "");
    char placeholder[PLACEHOLDER_SIZE];

    if (!text_list_has(planner->stage->build->request->secrets, id))
        return text_equal(option_or(mount, "required", ""), "true")
                   ? bad_dockerfile(err, "the step needs --secret %.128s", id)
                   : 0;
    secret_placeholder(id, placeholder);
    if (variable)
        text_map_set(arena, &planner->run.command.env, variable, placeholder);
    if (variable && !target)
        return 0;
    if (!target)
        text_map_set(arena, &mount->options, "target", arena_format(arena, "/run/secrets/%s", id));
    LIST_ADD(arena, &mount->plan.spec.sources,
             {.name = "secret", .content = arena_text(arena, placeholder)});
    return 1;
}

/* Returns 1 if there is something to mount. */
static int plan_source(struct planner *planner, struct run_mount *mount, struct error *err)
{
    struct arena *arena = planner->arena;
    struct copy_spec *spec = &mount->plan.spec;
    const char *type = option_or(mount, "type", "bind"), *from = option_or(mount, "from", NULL);
    char digest[DIGEST_SIZE];

    digest_of(bytes_of_text(option_or(mount, "id", option_or(mount, "target", ""))), digest);
    spec->destination = text_equal(type, "cache")
                            ? arena_format(arena, BUILD_SCRATCH "/cache/%s", digest)
                            : arena_format(arena, STEP_SCRATCH "/%zu", planner->run.mount_flags);
    spec->mode = text_equal(type, "tmpfs") ? 01777 : -1;
    if (text_equal(type, "secret"))
        return plan_secret(planner, mount, err);
    if (text_equal(type, "bind")) {
        LIST_ADD(arena, &spec->sources, {option_or(mount, "source", ".")});
        mount->plan.from_name = from;
        return 1;
    }
    if (from || (!text_equal(type, "cache") && !text_equal(type, "tmpfs")))
        return bad_dockerfile(err, "--mount=type=%.32s%s is not supported", type,
                              from ? " with from" : "");
    return 1;
}

static int plan_mount(struct planner *planner, const char *flag, struct error *err)
{
    struct arena *arena = planner->arena;
    auto_free char *expanded = NULL;

    if (stage_expand(planner->stage, flag, &expanded, err) < 0)
        return error_pass(err);
    if (planner->run.mount_flags++ == MOUNT_LIMIT)
        return bad_dockerfile(err, "a RUN has at most %d mounts", MOUNT_LIMIT);

    struct run_mount mount = {parse_options(expanded, arena)};
    int wanted = plan_source(planner, &mount, err);
    if (wanted <= 0)
        return wanted;

    const char *target = option_or(&mount, "target", NULL);
    if (!target)
        return bad_dockerfile(err, "a mount needs a target");
    mount.target = stage_path(planner->stage, target, arena);
    if (option_or(&mount, "uid", NULL) || option_or(&mount, "gid", NULL))
        mount.plan.spec.owner = arena_format(arena, "%s:%s", option_or(&mount, "uid", "0"),
                                             option_or(&mount, "gid", "0"));
    if (copy_parse_mode(option_or(&mount, "mode", NULL), &mount.plan.spec.mode, err) < 0)
        return error_pass(err);
    LIST_ADD(arena, &planner->run.mounts, mount);
    return 0;
}

/* A heredoc that is the whole command is the script. Otherwise the shell reads the heredocs. */
static void plan_argv(struct planner *planner, const struct instruction *instruction)
{
    struct arena *arena = planner->arena;
    struct text_list *argv = &planner->run.command.argv;
    auto_free char *lone = heredoc_name(instruction->text);
    auto_buffer struct buffer script = {0};

    if (instruction->list.items) {
        *argv = instruction->list;
        return;
    }
    if (lone) {
        buffer_printf(&script, "%s",
                      instruction->heredocs.count ? instruction->heredocs.items[0].content : "");
    } else {
        buffer_printf(&script, "%s", instruction->text);
        FOR_EACH (heredoc, instruction->heredocs)
            buffer_printf(&script, "\n%s%s", heredoc->content, heredoc->name);
    }
    if (lone && text_starts_with(buffer_text(&script), "#!")) {
        LIST_ADD(arena, &planner->run.script,
                 {.name = "script", .content = arena_text(arena, buffer_text(&script))});
        text_list_add(arena, argv, SCRIPT_PATH);
        return;
    }
    FOR_EACH (word, planner->stage->shell)
        LIST_ADD(arena, argv, *word);
    text_list_add(arena, argv, buffer_text(&script));
}

int run_step_plan(const struct stage *stage, const struct instruction *instruction,
                  struct arena *arena, struct run_plan *ret, struct error *err)
{
    struct planner planner = {stage, arena};
    struct process_spec *command = &planner.run.command;
    const char *network = NULL;

    if (stage_flag(stage, instruction, "network", arena, &network, err) < 0)
        return error_pass(err);
    if (network && !text_equal(network, "default"))
        return bad_dockerfile(
            err, "RUN --network=%.32s is not supported; the build's policy holds for every step",
            network);
    plan_argv(&planner, instruction);
    command->env = variables_list(&stage->arguments, arena);
    text_map_merge(arena, &command->env, variables_list(&stage->env, arena));
    command->cwd = stage->workdir ? stage->workdir : "/";
    command->user = stage->user ? stage->user : "root";
    FOR_EACH (flag, instruction->flags) {
        if (text_equal(flag->key, "mount") && plan_mount(&planner, flag->value, err) < 0)
            return error_pass(err);
    }
    *ret = planner.run;
    return 0;
}

static int attach(struct stage *stage, const struct run_mount *mount, struct error *err)
{
    const struct copy_spec *spec = &mount->plan.spec;
    struct file_arguments request = {mount->target, .new_path = spec->destination};

    if ((spec->sources.count ? copy_perform(stage, &mount->plan, err)
                             : copy_make_folder(stage, spec->destination, spec->owner,
                                                spec->mode < 0 ? 0755 : spec->mode, err)) < 0)
        return error_pass(err);
    return build_vm_call(stage, rpc_file_mount(&request, NULL, NULL), err);
}

static int perform(struct stage *stage, const void *context, struct error *err)
{
    const struct run_plan *run = context;
    struct copy_plan script = {{run->script, .destination = SCRIPT_PATH, .mode = 0755}};
    struct file_arguments scratch = {STEP_SCRATCH, .recursive = true};

    if (run->script.count && copy_perform(stage, &script, err) < 0)
        return error_pass(err);
    FOR_EACH (mount, run->mounts) {
        if (attach(stage, mount, err) < 0)
            return error_pass(err);
    }
    if (build_vm_run(stage, &run->command, err) < 0)
        return error_pass(err);
    for (size_t i = run->mounts.count; i--;) {
        struct file_arguments detach = {run->mounts.items[i].target};

        if (build_vm_call(stage, rpc_file_mount(&detach, NULL, NULL), err) < 0)
            return error_pass(err);
    }
    return run->mount_flags ? build_vm_call(stage, rpc_file_remove(&scratch, NULL, NULL), err) : 0;
}

int run_step_perform(struct stage *stage, const struct run_plan *run, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct step_inputs step = {STEP_RUN, .command = &run->command, .script = run->script};

    FOR_EACH (mount, run->mounts) {
        struct mount_inputs *inputs = LIST_ADD(&arena, &step.mounts, {mount->options});

        if (mount->plan.spec.sources.count &&
            copy_describe(stage, &mount->plan, &inputs->copy, err) < 0)
            return error_pass(err);
    }
    return stage_step(stage, &step, perform, run, err);
}
