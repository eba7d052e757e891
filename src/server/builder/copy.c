/* COPY and ADD: files from the context, from text or from another stage, as one tar stream. */
#include "lib/dockerfile/ignore.h"
#include "protocol/codec/untyped_call.h"
#include "protocol/link/build_ops.h"
#include "server/builder/stage.h"

#define BATCH_SIZE (128 * KIB)
#define FRAME_TIMEOUT_MS 60000
#define ADDED_ARCHIVE BUILD_SCRATCH "/archive"

struct copier {
    struct stage *stage;
    const struct copy_plan *plan;
    bool is_into_folder;
    int upload;
    struct buffer out;
    struct digester *digester; /* in place of the upload */
};

static int emit(void *context, struct bytes piece, struct error *err)
{
    struct copier *copier = context;

    buffer_append(&copier->out, piece);
    if (copier->out.len < BATCH_SIZE && piece.ptr)
        return 0;

    struct bytes batch = buffer_bytes(&copier->out);
    copier->out.len = 0;
    if (!copier->digester)
        return job_send(copier->stage->build->job, copier->upload, batch, err);
    digester_add(copier->digester, batch);
    return 0;
}

static int flush(struct copier *copier, struct error *err)
{
    return emit(copier, bytes_of(NULL, 0), err);
}

/* name starts with that of the match. A folder's content is copied, and not the folder. */
static char *destination_of(const struct copier *copier, const char *name, bool is_folder)
{
    const char *rest = strchr(name, '/');

    if (copier->plan->keeps_parents || (!rest && !is_folder && copier->is_into_folder))
        return text_format("%s/%s", copier->plan->destination, name);
    return text_format("%s%s", copier->plan->destination, rest ? rest : "");
}

static int emit_header(struct copier *copier, struct tar_entry entry, const char *name,
                       struct error *err)
{
    auto_free char *path = destination_of(copier, name, entry.type == TAR_FOLDER);
    auto_free char *twin =
        entry.type == TAR_HARD_LINK ? destination_of(copier, entry.target, false) : NULL;

    entry.path = path;
    entry.target = twin ? twin : entry.target;
    entry.mode = copier->plan->mode < 0 ? entry.mode : copier->plan->mode;
    /* As in Docker, a file that was only touched is no change. */
    entry.modified_s = copier->digester ? 0 : entry.modified_s;
    tar_append_header(&copier->out, &entry);
    return emit(copier, bytes_of("", 0), err);
}

static bool is_excluded(const struct copier *copier, const char *name)
{
    const char *rest = strchr(name, '/');

    return ignore_excludes(copier->plan->excludes, rest ? rest + 1 : name);
}

static int emit_context_file(void *context, const struct context_file *file, const char *name,
                             const char *path, struct error *err)
{
    struct copier *copier = context;

    if (is_excluded(copier, name) || file->entry.type == TAR_HARD_LINK)
        return 0;
    if (emit_header(copier, file->entry, copier->plan->keeps_parents ? path : name, err) < 0 ||
        context_read(copier->stage->build->request->context, file, emit, copier, err) < 0)
        return error_pass(err);
    tar_append_padding(&copier->out, file->entry.size);
    return 0;
}

static int emit_text(struct copier *copier, const json_t *text, struct error *err)
{
    struct bytes content = bytes_of_text(json_get_text(text, "content", ""));
    struct tar_entry entry = {
        TAR_FILE, "", "", 0644, .size = (int64_t)content.len, .modified_s = clock_wall_ms() / 1000};

    if (emit_header(copier, entry, json_get_text(text, "name", ""), err) < 0 ||
        emit(copier, content, err) < 0)
        return error_pass(err);
    tar_append_padding(&copier->out, entry.size);
    return 1;
}

struct download {
    const struct job *job;
    int fd;
    struct buffer piece;
};

static int download_more(void *context, struct bytes *ret, struct error *err)
{
    struct download *download = context;
    int more = job_await(download->job, download->fd, err);

    more =
        more < 0 ? more : channel_download(download->fd, &download->piece, FRAME_TIMEOUT_MS, err);
    *ret = buffer_bytes(&download->piece);
    return more;
}

static int emit_archive(struct copier *copier, struct tar_reader *reader, struct error *err)
{
    struct tar_entry entry;
    struct bytes piece;
    int found = 0, more;

    while ((more = tar_next(reader, &entry, err)) > 0) {
        found = 1;
        if (is_excluded(copier, entry.path))
            continue;
        if (emit_header(copier, entry, entry.path, err) < 0)
            return error_pass(err);
        while ((more = tar_read(reader, &piece, err)) > 0 && (more = emit(copier, piece, err)) >= 0)
            continue;
        if (more < 0)
            return error_pass(err);
        tar_append_padding(&copier->out, entry.size);
    }
    return more < 0 ? more : found;
}

static int emit_from_stage(struct copier *copier, const char *pattern, struct error *err)
{
    auto_free char *path = path_simplified(pattern);
    auto_fd int fd = build_vm_stream(copier->plan->from, "file.export",
                                     json_pack("{ss+}", "path", "/", path), NULL, err);
    struct download download = {copier->stage->build->job, fd};
    struct tar_reader reader = {download_more, &download};
    int found = fd < 0 ? fd : emit_archive(copier, &reader, err);

    tar_reader_free(&reader);
    buffer_free(&download.piece);
    return found;
}

static int emit_sources(struct copier *copier, struct error *err)
{
    const struct copy_plan *plan = copier->plan;

    for (size_t i = 0; i < json_array_size(plan->sources); i++) {
        const json_t *source = json_array_get(plan->sources, i);
        const char *pattern = json_string_value(source);
        int found = !pattern     ? emit_text(copier, source, err)
                    : plan->from ? emit_from_stage(copier, pattern, err)
                                 : context_visit(copier->stage->build->request->context, pattern,
                                                 emit_context_file, copier, err);
        if (found < 0)
            return error_pass(err);
        if (!found && pattern && !strpbrk(pattern, "*?["))
            return bad_dockerfile(
                err, "the build's folder has no %.200s, or .dockerignore leaves it out", pattern);
    }
    tar_append_end(&copier->out);
    return flush(copier, err);
}

int copy_describe(struct stage *stage, const struct copy_plan *plan, json_t **ret,
                  struct error *err)
{
    struct copier copier = {stage, plan, .digester = digester_new()};
    int result = plan->from ? 0 : emit_sources(&copier, err);
    char content[DIGEST_SIZE];

    digester_end(copier.digester, content);
    buffer_free(&copier.out);
    if (result < 0)
        return error_pass(err);
    *ret = json_pack("[s o? O O? s b s? I b]", plan->from ? plan->from->key : content,
                     plan->from ? template_images(plan->from->template) : NULL, plan->sources,
                     plan->excludes, plan->destination, plan->is_into_folder, plan->owner,
                     (json_int_t)plan->mode, plan->keeps_parents);
    return 0;
}

static bool is_folder(struct stage *stage, const char *path)
{
    auto_json json_t *found = NULL;
    struct error ignored;

    (void)build_vm_call(stage, "file.stat", json_pack("{ss}", "path", path), &found, &ignored);
    const char *type = json_get_text(json_object_get(found, "entry"), "type", "");
    return text_equal(type, "directory") ||
           (text_equal(type, "symlink") &&
            build_vm_call(stage, "file.list", json_pack("{ss si}", "path", path, "depth", 1), NULL,
                          &ignored) >= 0);
}

static int begin_upload(struct stage *stage, const char *owner, struct error *err)
{
    /* A lone number is the group's too. */
    bool is_number = owner && !owner[strspn(owner, "0123456789")];

    return build_vm_stream(stage, "file.unpack",
                           json_pack("{ss sb so*}", "path", "/", "keep_owners", true, "owner",
                                     owner ? json_sprintf("%s%s%s", owner, is_number ? ":" : "",
                                                          is_number ? owner : "")
                                           : NULL),
                           NULL, err);
}

int copy_perform(struct stage *stage, void *context, struct error *err)
{
    const struct copy_plan *plan = context;
    auto_fd int upload = begin_upload(stage, plan->owner, err);

    if (upload < 0)
        return error_pass(err);

    struct copier copier = {stage, plan,
                            plan->is_into_folder || is_folder(stage, plan->destination), upload};
    int result = emit_sources(&copier, err);
    buffer_free(&copier.out);
    return result < 0 ? error_pass(err) : job_finish(stage->build->job, upload, NULL, err);
}

int copy_make_folder(struct stage *stage, const char *path, const char *owner, int64_t mode,
                     struct error *err)
{
    auto_fd int upload = begin_upload(stage, owner, err);
    auto_buffer struct buffer archive = {0};

    tar_append_header(&archive, &(struct tar_entry){TAR_FOLDER, path, "", mode,
                                                    .modified_s = clock_wall_ms() / 1000});
    tar_append_end(&archive);
    if (upload < 0 || job_send(stage->build->job, upload, buffer_bytes(&archive), err) < 0)
        return error_pass(err);
    return job_finish(stage->build->job, upload, NULL, err);
}

int copy_parse_mode(const char *text, int64_t *ret, struct error *err)
{
    if (!text)
        return 0;
    *ret = strtol(text, NULL, 8);
    if (!*text || text[strspn(text, "01234567")] || *ret > 07777)
        return bad_dockerfile(err, "a mode must be octal, such as 755, not %.32s", text);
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

/* The image's own tar unpacks it, so the host parses nothing compressed. */
static int add_archive(struct stage *stage, const struct copy_plan *plan, json_t *source,
                       struct error *err)
{
    /* BusyBox's must be told of the compression. */
    static const char script[] =
        "for each in \"$0\"/*; do case $each in *gz) z=z;; *bz2) z=j;; *xz) z=J;; *) z=;; esac;"
        " tar -xp${z}f \"$each\" -C \"$1\" || exit; done; rm -r \"$0\"";
    auto_json json_t *sources = json_pack("[O]", source);

    if (copy_perform(stage,
                     &(struct copy_plan){.sources = sources,
                                         .destination = ADDED_ARCHIVE,
                                         .is_into_folder = true,
                                         .mode = -1},
                     err) < 0 ||
        copy_make_folder(stage, plan->destination, plan->owner, 0755, err) < 0 ||
        build_vm_run(stage,
                     json_pack("{s[sssss]}", "argv", "/bin/sh", "-c", script, ADDED_ARCHIVE,
                               plan->destination),
                     err) < 0)
        return error_wrap(err, "unpack %.200s with the image's sh and tar",
                          json_string_value(source));
    return 0;
}

static int add_perform(struct stage *stage, void *context, struct error *err)
{
    const struct copy_plan *plan = context;

    for (size_t i = 0; i < json_array_size(plan->sources); i++) {
        json_t *source = json_array_get(plan->sources, i);
        auto_json json_t *sources = json_pack("[O]", source);
        struct copy_plan one = *plan;

        one.sources = sources;
        if ((names_archive(json_string_value(source)) ? add_archive(stage, plan, source, err)
                                                      : copy_perform(stage, &one, err)) < 0)
            return error_pass(err);
    }
    return 0;
}

static int read_text(struct stage *stage, const json_t *heredoc, json_t *words, struct error *err)
{
    auto_json json_t *variables = stage_variables(stage);
    const char *content = json_get_text(heredoc, "content", "");
    auto_free char *expanded = NULL;

    if (json_get_flag(heredoc, "expands", false) &&
        word_expand(content, &(struct expansion){variables, '\\', true}, &expanded, err) < 0)
        return error_pass(err);
    return json_array_append_new(
        words, json_pack("{sO so}", "name", json_object_get(heredoc, "name"), "content",
                         json_from_bytes(bytes_of_text(expanded ? expanded : content))));
}

static int read_words(struct stage *stage, const json_t *instruction, json_t *words,
                      struct error *err)
{
    json_t *list = json_object_get(instruction, "list");
    auto_json json_t *given =
        list ? json_incref(list)
             : words_split(json_get_text(instruction, "text", ""), stage->build->escape);

    for (size_t i = 0, texts = 0; i < json_array_size(given); i++) {
        const char *word = json_string_value(json_array_get(given, i));
        auto_free char *heredoc = list ? NULL : heredoc_name(word);
        auto_free char *expanded = NULL;

        if (heredoc ? read_text(stage,
                                json_array_get(json_object_get(instruction, "heredocs"), texts++),
                                words, err) < 0
                    : stage_expand(stage, word, &expanded, err) < 0)
            return error_pass(err);
        if (expanded && (strstr(expanded, "://") || text_starts_with(expanded, "git@")))
            return bad_dockerfile(err, "a URL as a source is not supported; fetch it in a RUN");
        if (expanded)
            json_array_append_new(words, json_from_bytes(bytes_of_text(expanded)));
    }
    if (json_array_size(words) < 2 ||
        !json_is_string(json_array_get(words, json_array_size(words) - 1)))
        return bad_dockerfile(err, "give one or more sources, and a destination");
    return 0;
}

int stage_copy(struct stage *stage, const json_t *instruction, struct error *err)
{
    bool adds = text_equal(json_get_text(instruction, "keyword", ""), "ADD");
    auto_json json_t *words = json_array();
    auto_free char *from = NULL, *owner = NULL, *mode = NULL, *parents = NULL;
    struct copy_plan plan = {.sources = words,
                             .mode = -1,
                             .excludes =
                                 json_object_get(json_object_get(instruction, "flags"), "exclude")};
    json_t *description = NULL;

    if (read_words(stage, instruction, words, err) < 0 ||
        stage_flag(stage, instruction, "from", 0, &from, err) < 0 ||
        stage_flag(stage, instruction, "chown", 0, &owner, err) < 0 ||
        stage_flag(stage, instruction, "chmod", 0, &mode, err) < 0 ||
        stage_flag(stage, instruction, "parents", 0, &parents, err) < 0 ||
        copy_parse_mode(mode, &plan.mode, err) < 0)
        return error_pass(err);
    plan.keeps_parents = text_equal(parents, "true");
    if (from && plan.keeps_parents)
        return bad_dockerfile(err, "COPY --parents with --from is not supported");
    if (from && stage_find_source(stage, from, &plan.from, err) < 0)
        return error_pass(err);

    const char *last = json_string_value(json_array_get(words, json_array_size(words) - 1));
    const char *last_step = strrchr(last, '/') ? strrchr(last, '/') + 1 : last;
    auto_free char *destination = stage_path(stage, last);
    plan.destination = destination;
    plan.owner = owner;
    plan.is_into_folder = !*last_step || text_equal(last_step, ".") || json_array_size(words) > 2;
    json_array_remove(words, json_array_size(words) - 1);
    if (copy_describe(stage, &plan, &description, err) < 0)
        return error_pass(err);
    return stage_step(stage, json_pack("[b o]", adds, description),
                      adds ? add_perform : copy_perform, &plan, err);
}
