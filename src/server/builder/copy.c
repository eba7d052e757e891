#include "server/builder/copy.h"

#include "lib/dockerfile/ignore.h"
#include "protocol/guest_calls/file.h"
#include "server/builder/build_vm.h"

#define BATCH_SIZE (128 * KIB)
#define FRAME_TIMEOUT_MS 60000

struct copier {
    struct stage *stage;
    const struct copy_plan *plan;
    bool is_into_folder;
    int upload;
    struct buffer out;
    struct digester *digester; /* if set, the stream is hashed and not sent */
};

/* Adds to the stream. A piece whose pointer is NULL flushes it. */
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

/* The first step of name is what the source's pattern matched. If that is a folder, its content is
 * copied, and not the folder itself. */
static char *destination_of(const struct copier *copier, const char *name, bool is_folder)
{
    const char *rest = strchr(name, '/');

    if (copier->plan->spec.keeps_parents || (!rest && !is_folder && copier->is_into_folder))
        return text_format("%s/%s", copier->plan->spec.destination, name);
    return text_format("%s%s", copier->plan->spec.destination, rest ? rest : "");
}

static int emit_header(struct copier *copier, struct tar_entry entry, const char *name,
                       struct error *err)
{
    auto_free char *path = destination_of(copier, name, entry.type == TAR_FOLDER);
    auto_free char *twin =
        entry.type == TAR_HARD_LINK ? destination_of(copier, entry.target, false) : NULL;

    entry.path = path;
    entry.target = twin ? twin : entry.target;
    entry.mode = copier->plan->spec.mode < 0 ? entry.mode : copier->plan->spec.mode;
    /* As in Docker, a file that was only touched is no change. */
    entry.modified_s = copier->digester ? 0 : entry.modified_s;
    tar_append_header(&copier->out, &entry);
    return emit(copier, bytes_of("", 0), err);
}

static bool is_excluded(const struct copier *copier, const char *name)
{
    const char *rest = strchr(name, '/');

    return ignore_excludes(copier->plan->spec.excludes, rest ? rest + 1 : name);
}

static int emit_context_file(void *context, const struct context_file *file, const char *name,
                             const char *path, struct error *err)
{
    struct copier *copier = context;

    if (is_excluded(copier, name) || file->entry.type == TAR_HARD_LINK)
        return 0;
    if (emit_header(copier, file->entry, copier->plan->spec.keeps_parents ? path : name, err) < 0 ||
        context_read(copier->stage->build->request->context, file, emit, copier, err) < 0)
        return error_pass(err);
    tar_append_padding(&copier->out, file->entry.size);
    return 0;
}

static int emit_text(struct copier *copier, const struct copy_source *text, struct error *err)
{
    struct bytes content = bytes_of_text(text->content);
    struct tar_entry entry = {
        TAR_FILE, "", "", 0644, .size = (int64_t)content.len, .modified_s = clock_wall_ms() / 1000};

    if (emit_header(copier, entry, text->name, err) < 0 || emit(copier, content, err) < 0)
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
    auto_free char *clean = path_simplified(pattern);
    auto_free char *path = text_format("/%s", clean);
    struct file_arguments request = {path};
    auto_fd int fd =
        build_vm_stream(copier->plan->from, rpc_file_export(&request, NULL, NULL), err);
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

    FOR_EACH (source, plan->spec.sources) {
        const char *pattern = source->pattern;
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

int copy_describe(struct stage *stage, const struct copy_plan *plan, struct copy_inputs *ret,
                  struct error *err)
{
    if (plan->from) {
        *ret = (struct copy_inputs){&plan->spec, plan->from->key, &plan->from->images};
        return 0;
    }

    struct copier copier = {stage, plan, .digester = digester_new()};
    int result = emit_sources(&copier, err);
    *ret = (struct copy_inputs){&plan->spec};
    digester_end(copier.digester, ret->origin.hex);
    buffer_free(&copier.out);
    return result;
}

/* A link counts if it leads to a folder. */
static bool is_folder(struct stage *stage, const char *path)
{
    auto_arena struct arena arena = {0};
    struct file_arguments stat = {path}, list = {path, .depth = some_integer(1)};
    struct file_entry_reply found = {0};
    struct error ignored;

    (void)build_vm_call(stage, rpc_file_stat(&stat, &arena, &found), &ignored);
    return found.entry.type == FILE_TYPE_DIRECTORY ||
           (found.entry.type == FILE_TYPE_SYMLINK &&
            build_vm_call(stage, rpc_file_list(&list, NULL, NULL), &ignored) >= 0);
}

static int begin_upload(struct stage *stage, const char *owner, struct error *err)
{
    /* As in Docker, an owner that is just a number is also the group. */
    bool is_number = owner && !owner[strspn(owner, "0123456789")];
    auto_free char *both = is_number ? text_format("%s:%s", owner, owner) : NULL;
    struct file_arguments request = {"/", .owner = both ? both : owner, .keep_owners = true};

    return build_vm_stream(stage, rpc_file_unpack(&request, NULL, NULL), err);
}

int copy_perform(struct stage *stage, const struct copy_plan *plan, struct error *err)
{
    auto_fd int upload = begin_upload(stage, plan->spec.owner, err);

    if (upload < 0)
        return error_pass(err);

    struct copier copier = {
        stage, plan, plan->spec.is_into_folder || is_folder(stage, plan->spec.destination), upload};
    int result = emit_sources(&copier, err);
    buffer_free(&copier.out);
    return result < 0 ? error_pass(err) : job_finish(stage->build->job, upload, NO_MESSAGE, err);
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
    return job_finish(stage->build->job, upload, NO_MESSAGE, err);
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
