#include "server/builder/copy_step.h"

#include "protocol/link/build_ops.h"
#include "server/builder/build_vm.h"

#define ADDED_ARCHIVE BUILD_SCRATCH "/archive"

static int read_heredoc(const struct stage *stage, const struct heredoc *heredoc,
                        struct arena *arena, struct copy_source_list *words, struct error *err)
{
    struct expansion how = stage_expansion(stage);
    auto_free char *expanded = NULL;

    how.escape = '\\';
    how.keeps_quotes = true;
    if (heredoc->expands && word_expand(heredoc->content, &how, &expanded, err) < 0)
        return error_pass(err);
    LIST_ADD(arena, words,
             {.name = heredoc->name,
              .content = expanded ? word_repaired(expanded, arena) : heredoc->content});
    return 0;
}

static int read_path(const struct stage *stage, const char *word, struct arena *arena,
                     struct copy_source_list *words, struct error *err)
{
    auto_free char *path = NULL;

    if (stage_expand(stage, word, &path, err) < 0)
        return error_pass(err);
    if (strstr(path, "://") || text_starts_with(path, "git@"))
        return bad_dockerfile(err, "a URL as a source is not supported; fetch it in a RUN");
    LIST_ADD(arena, words, {word_repaired(path, arena)});
    return 0;
}

/* Sets the sources and the destination, which is the last word. */
static int read_words(const struct stage *stage, const struct instruction *instruction,
                      struct arena *arena, struct copy_spec *spec, struct error *err)
{
    struct text_list given =
        instruction->list.items
            ? instruction->list
            : words_split(instruction->text, stage->build->dockerfile.escape, arena);
    struct copy_source_list words = {0};
    size_t heredocs = 0;

    FOR_EACH (word, given) {
        auto_free char *name = heredocs < instruction->heredocs.count ? heredoc_name(*word) : NULL;

        if ((name
                 ? read_heredoc(stage, &instruction->heredocs.items[heredocs++], arena, &words, err)
                 : read_path(stage, *word, arena, &words, err)) < 0)
            return error_pass(err);
    }

    const char *last = words.count < 2 ? NULL : words.items[--words.count].pattern;
    if (!last)
        return bad_dockerfile(err, "give one or more sources, and a destination");

    const char *last_step = strrchr(last, '/') ? strrchr(last, '/') + 1 : last;
    spec->sources = words;
    spec->destination = stage_path(stage, last, arena);
    spec->is_into_folder = !*last_step || text_equal(last_step, ".") || words.count > 1;
    return 0;
}

int copy_step_plan(const struct stage *stage, const struct instruction *instruction,
                   struct arena *arena, struct copy_plan *ret, struct error *err)
{
    struct copy_plan plan = {.spec.mode = -1};
    const char *mode = NULL, *parents = NULL;

    if (read_words(stage, instruction, arena, &plan.spec, err) < 0 ||
        stage_flag(stage, instruction, "from", arena, &plan.from_name, err) < 0 ||
        stage_flag(stage, instruction, "chown", arena, &plan.spec.owner, err) < 0 ||
        stage_flag(stage, instruction, "chmod", arena, &mode, err) < 0 ||
        stage_flag(stage, instruction, "parents", arena, &parents, err) < 0 ||
        copy_parse_mode(mode, &plan.spec.mode, err) < 0)
        return error_pass(err);
    plan.spec.keeps_parents = text_equal(parents, "true");
    if (plan.from_name && plan.spec.keeps_parents)
        return bad_dockerfile(err, "COPY --parents with --from is not supported");
    FOR_EACH (flag, instruction->flags) {
        if (text_equal(flag->key, "exclude"))
            LIST_ADD(arena, &plan.spec.excludes, flag->value);
    }
    *ret = plan;
    return 0;
}

static bool names_archive(const char *path)
{
    static const char *const endings[] = {".tar",    ".tgz",     ".txz",    ".tbz2",
                                          ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst"};

    for (size_t i = 0; path && i < COUNT_OF(endings); i++) {
        if (strlen(path) > strlen(endings[i]) &&
            text_equal(path + strlen(path) - strlen(endings[i]), endings[i]))
            return true;
    }
    return false;
}

/* Unpacks the plan's one source. The image's own tar does that, so the host parses nothing
 * compressed. */
static int add_archive(struct stage *stage, const struct copy_spec *spec, struct error *err)
{
    /* BusyBox's tar must be told which compression the archive has. */
    static const char script[] =
        "for each in \"$0\"/*; do case $each in *gz) z=z;; *bz2) z=j;; *xz) z=J;; *) z=;; esac;"
        " tar -xp${z}f \"$each\" -C \"$1\" || exit; done; rm -r \"$0\"";
    struct copy_plan archive = {
        {spec->sources, .destination = ADDED_ARCHIVE, .is_into_folder = true, .mode = -1}};
    struct process_spec unpack = {
        TEXT_LIST("/bin/sh", "-c", script, ADDED_ARCHIVE, spec->destination)};

    if (copy_perform(stage, &archive, err) < 0 ||
        copy_make_folder(stage, spec->destination, spec->owner, 0755, err) < 0 ||
        build_vm_run(stage, &unpack, err) < 0)
        return error_wrap(err, "unpack %.200s with the image's sh and tar",
                          spec->sources.items[0].pattern);
    return 0;
}

static int perform_add(struct stage *stage, const void *context, struct error *err)
{
    const struct copy_plan *plan = context;

    FOR_EACH (source, plan->spec.sources) {
        struct copy_plan one = *plan;

        one.spec.sources = (struct copy_source_list){source, 1};
        if ((names_archive(source->pattern) ? add_archive(stage, &one.spec, err)
                                            : copy_perform(stage, &one, err)) < 0)
            return error_pass(err);
    }
    return 0;
}

static int perform_copy(struct stage *stage, const void *plan, struct error *err)
{
    return copy_perform(stage, plan, err);
}

int copy_step_perform(struct stage *stage, enum step_kind kind, const struct copy_plan *plan,
                      struct error *err)
{
    struct step_inputs step = {kind};

    if (copy_describe(stage, plan, &step.copy, err) < 0)
        return error_pass(err);
    return stage_step(stage, &step, kind == STEP_ADD ? perform_add : perform_copy, plan, err);
}
