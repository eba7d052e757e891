/* Builds the stages that the last one needs, one instruction after another. */
#include "server/builder/build.h"

#include <strings.h>

#include "protocol/images/build_vm_calls.h"
#include "protocol/images/template_calls.h"
#include "server/builder/build_vm.h"
#include "server/builder/copy_step.h"
#include "server/builder/import.h"
#include "server/builder/publish.h"
#include "server/builder/run.h"
#include "server/builder/settings.h"

#define BUILD_VM_MEMORY_MIB 2048
#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static int build_stage(struct stage *stage, struct error *err);

static struct stage *add_stage(struct build *build, const struct instruction *from,
                               const char *name)
{
    static const char *default_shell[] = {"/bin/sh", "-c"};
    struct stage *stage = &build->stages[build->stage_count++];

    *stage = (struct stage){build, from, arena_text(&build->arena, name),
                            .shell = {default_shell, COUNT_OF(default_shell)}, .build_vm = -1};
    return stage;
}

/* Looks among the stages from the index from up to, but not including, the index to. */
static struct stage *find_named(struct build *build, size_t from, size_t to, const char *name)
{
    for (; from < to; from++) {
        if (build->stages[from].name && strcasecmp(build->stages[from].name, name) == 0)
            return &build->stages[from];
    }
    return NULL;
}

/* A template of that name comes before an image of that name. */
static int find_base(struct build *build, const char *name, struct template *ret, struct error *err)
{
    struct job unnamed = *build->job;
    struct template_pack_request no_layers = {unnamed.caller->project};

    unnamed.name = NULL;
    unnamed.wishes = (struct template_wishes){0};
    if (text_equal(name, "scratch"))
        return job_call(&unnamed, rpc_template_pack(&no_layers, &build->arena, ret), err);
    if (!strchr(name, '/') &&
        control_find_template(unnamed.control, unnamed.caller, name, &build->arena, ret, err) >= 0)
        return 0;
    return import_image(&unnamed, name, &build->arena, ret, err);
}

static int begin_from_image(struct stage *stage, const char *name, struct error *err)
{
    struct template base = {0};

    if (find_base(stage->build, name, &base, err) < 0)
        return error_pass(err);
    stage->images = base.images;
    stage->start = base.start;
    stage->resources = base.resources;
    stage->is_from_scratch = text_equal(name, "scratch");
    variables_set(&stage->env, "PATH", DEFAULT_PATH);
    variables_set_all(&stage->env, base.env);
    stage->user = base.user ? text_copy(base.user) : NULL;
    stage->workdir = base.workdir ? text_copy(base.workdir) : NULL;
    return 0;
}

static int begin_stage(struct stage *stage, const struct instruction *from, struct arena *arena,
                       struct error *err)
{
    struct build *build = stage->build;
    struct text_list words = words_split(from->text, build->dockerfile.escape, arena);
    auto_free char *name = NULL;
    const char *platform = NULL;

    if (stage_expand(&build->preamble, words.items[0], &name, err) < 0 ||
        stage_flag(&build->preamble, from, "platform", arena, &platform, err) < 0)
        return error_pass(err);
    if (platform && !text_starts_with(platform, "linux/amd64") &&
        !text_equal(platform, "linux/x86_64"))
        return bad_dockerfile(err, "berth runs linux/amd64, not %.64s", platform);

    struct stage *parent = find_named(build, 0, stage - build->stages, name);
    if (!parent)
        return begin_from_image(stage, name, err);
    if (build_stage(parent, err) < 0)
        return error_pass(err);
    stage_inherit(stage, parent);
    close_fd(&parent->build_vm);
    return 0;
}

/* Finds the stage or image that the plan's --from names, and builds it if that has not happened. */
static int prepare_source(struct stage *stage, struct copy_plan *plan, struct error *err)
{
    struct build *build = stage->build;
    const char *name = plan->from_name;
    size_t own = stage - build->stages;
    int64_t number;

    if (!name)
        return 0;

    struct stage *found = text_to_integer(name, 0, (int64_t)own - 1, &number)
                              ? &build->stages[number]
                              : find_named(build, 0, own, name);
    if (!found && find_named(build, own, build->declared_count, name))
        return bad_dockerfile(err, "the stage %.64s must come before this one", name);
    if (!found)
        found = find_named(build, build->declared_count, build->stage_count, name);
    if (!found) {
        if (build->stage_count == COUNT_OF(build->stages))
            return bad_dockerfile(err, "a Dockerfile copies from at most %d images", STAGE_LIMIT);
        found = add_stage(build, NULL, name);
        found->is_done = true;
        if (begin_from_image(found, name, err) < 0)
            return error_pass(err);
    }
    /* The VMs of other finished stages end, or they would add up. The cache has their disks. */
    for (struct stage *other = build->stages; other < build->stages + build->stage_count; other++) {
        if (other != found && other->is_done)
            close_fd(&other->build_vm);
    }
    plan->from = found;
    return build_stage(found, err);
}

static int copy_or_add(struct stage *stage, const struct instruction *instruction,
                       struct arena *arena, struct error *err)
{
    enum step_kind kind = text_equal(instruction->keyword, "ADD") ? STEP_ADD : STEP_COPY;
    struct copy_plan plan = {0};

    if (copy_step_plan(stage, instruction, arena, &plan, err) < 0 ||
        prepare_source(stage, &plan, err) < 0)
        return error_pass(err);
    return copy_step_perform(stage, kind, &plan, err);
}

static int run_command(struct stage *stage, const struct instruction *instruction,
                       struct arena *arena, struct error *err)
{
    struct run_plan run = {0};

    if (run_step_plan(stage, instruction, arena, &run, err) < 0)
        return error_pass(err);
    FOR_EACH (mount, run.mounts) {
        if (prepare_source(stage, &mount->plan, err) < 0)
            return error_pass(err);
    }
    return run_step_perform(stage, &run, err);
}

static int carry_out(struct stage *stage, const struct instruction *instruction, struct error *err)
{
    static const struct {
        const char *keyword;
        int (*run)(struct stage *stage, const struct instruction *instruction, struct arena *arena,
                   struct error *err);
    } actions[] = {
        {"FROM", begin_stage},      {"RUN", run_command},     {"COPY", copy_or_add},
        {"ADD", copy_or_add},       {"ARG", stage_set_pairs}, {"ENV", stage_set_pairs},
        {"LABEL", stage_set_pairs}, {"USER", stage_set_user}, {"WORKDIR", stage_set_workdir},
        {"SHELL", stage_set_shell},
    };
    const char *keyword = instruction->keyword;
    auto_arena struct arena arena = {0};

    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (text_equal(keyword, actions[i].keyword))
            return actions[i].run(stage, instruction, &arena, err);
    }
    return job_say(stage->build->job, err, "  no effect in a template%s",
                   text_equal(keyword, "CMD") || text_equal(keyword, "ENTRYPOINT") ? "; see --start"
                                                                                   : "");
}

/* Does nothing for a stage that is done. */
static int build_stage(struct stage *stage, struct error *err)
{
    const struct build *build = stage->build;
    const struct instruction_list *all = &build->dockerfile.instructions;
    const struct instruction *next = stage->from;

    while (!stage->is_done) {
        /* The fault of a stage that this one needs has its own line already. The text of a
         * registry's refusal must start with the host, which clients look for. */
        if (job_say(build->job, err, "[line %d] %s %s", next->line, next->keyword, next->text) <
                0 ||
            carry_out(stage, next, err) < 0)
            return text_starts_with(err->text, "line ") ||
                           error_is(err, REASON_REGISTRY_UNAUTHORIZED)
                       ? error_pass(err)
                       : error_wrap(err, "line %d", next->line);
        next++;
        stage->is_done = next == all->items + all->count || text_equal(next->keyword, "FROM");
    }
    return 0;
}

static int declare_stages(struct build *build, struct error *err)
{
    FOR_EACH (instruction, build->dockerfile.instructions) {
        auto_arena struct arena arena = {0};

        if (!text_equal(instruction->keyword, "FROM")) {
            if (!build->stage_count &&
                stage_set_pairs(&build->preamble, instruction, &arena, err) < 0)
                return error_wrap(err, "line %d", instruction->line);
            continue;
        }

        struct text_list words = words_split(instruction->text, build->dockerfile.escape, &arena);
        if (words.count > 1 && (words.count != 3 || strcasecmp(words.items[1], "AS") != 0))
            return bad_dockerfile(err, "line %d: write FROM IMAGE [AS NAME]", instruction->line);
        add_stage(build, instruction, words.count == 3 ? words.items[2] : NULL);
    }
    build->declared_count = build->stage_count;
    return 0;
}

/* Packs the stage's changes into an image. That lies over the bottom image of the template that the
 * stage began with, so the two templates share the bottom one. */
static int pack_changes(struct stage *stage, struct error *err)
{
    struct build_vm_exported exported = {0};

    if (job_say(stage->build->job, err, "Packing the image") < 0 ||
        build_vm_call(stage, rpc_build_vm_export(NULL, NULL, &exported), err) < 0)
        return error_pass(err);
    if (!stage->is_from_scratch && !*stage->images.under.hex)
        stage->images.under = stage->images.image;
    stage->images.image = exported.image;
    return 0;
}

static void build_free(struct build *build)
{
    for (size_t i = 0; i < build->stage_count; i++)
        stage_free(&build->stages[i]);
    stage_free(&build->preamble);
    arena_free(&build->arena);
}

static int64_t at_least(int64_t wished, int64_t least)
{
    return wished > least ? wished : least;
}

static void build_init(struct build *build)
{
    static const struct text_pair predefined[] = {
        {"TARGETPLATFORM", "linux/amd64"},
        {"TARGETOS", "linux"},
        {"TARGETARCH", "amd64"},
        {"TARGETVARIANT", ""},
        {"BUILDPLATFORM", "linux/amd64"},
        {"BUILDOS", "linux"},
        {"BUILDARCH", "amd64"},
    };
    const struct config *config = build->job->config;
    struct sandbox_size wished = build->job->wishes.size;

    build->preamble = (struct stage){build, .build_vm = -1};
    for (size_t i = 0; i < COUNT_OF(predefined); i++)
        variables_set(&build->preamble.arguments, predefined[i].key, predefined[i].value);
    build->vm_size = (struct sandbox_size){at_least(wished.vcpus, config->cpus),
                                           at_least(wished.memory_mib, BUILD_VM_MEMORY_MIB),
                                           at_least(wished.disk_mib, config->disk_mib)};
}

int build_template(const struct job *job, const struct build_request *request, struct arena *arena,
                   struct template *ret, struct error *err)
{
    __attribute__((cleanup(build_free))) struct build build = {job, request};

    build_init(&build);
    if (dockerfile_parse(request->dockerfile, &build.arena, &build.dockerfile, err) < 0 ||
        declare_stages(&build, err) < 0)
        return error_pass(err);
    if (!build.stages[0].build)
        return bad_dockerfile(err, "the Dockerfile has no FROM");

    struct stage *last = request->target
                             ? find_named(&build, 0, build.declared_count, request->target)
                             : &build.stages[build.declared_count - 1];
    if (!last)
        return bad_dockerfile(err, "the Dockerfile has no stage %.64s", request->target);
    if (build_stage(last, err) < 0 || (*last->key.hex && pack_changes(last, err) < 0))
        return error_pass(err);
    for (size_t i = 0; i < build.stage_count; i++)
        close_fd(&build.stages[i].build_vm);

    struct template draft = {.images = last->images,
                             .env = variables_list(&last->env, &build.arena),
                             .user = last->user,
                             .workdir = last->workdir,
                             .start = last->start,
                             .resources = last->resources};
    return job_publish(job, &draft, variables_list(&last->labels, &build.arena), arena, ret, err);
}
