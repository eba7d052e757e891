#include "cli/ssh/host_programs.h"

#include "cli/client/replies.h"
#include "cli/ssh/child.h"
#include "cli/transfer/transfer.h"
#include "cli/workspace/table.h"
#include "lib/base/copy.h"
#include "lib/base/program.h"
#include "lib/vmm/engine_files.h"

#define LOADER "ld-linux-x86-64.so.2"
#define SHIM "berth-account.shim"
#define PROBE_OUTPUT_LIMIT MIB

static const struct tool {
    const char *command;
    const char *program; /* a name on PATH, or a path */
    const char *package;
    const char *first_argument;
} tools[] = {
    {SFTP_COMMAND, "/usr/lib/openssh/sftp-server", "openssh-sftp-server", ""},
    {"scp", "scp", "openssh-client", ""},
    {"rsync", "rsync", "rsync", ""},
    {"git-upload-pack", "git", "git", "upload-pack"},
    {"git-receive-pack", "git", "git", "receive-pack"},
    {"git-upload-archive", "git", "git", "upload-archive"},
};

static int collect(void *context, struct bytes piece, struct error *err)
{
    struct buffer *events = context;

    buffer_append(events, piece);
    return events->len > PROBE_OUTPUT_LIMIT ? error_say(err, EFBIG, "its shell prints too much")
                                            : 0;
}

static int guest_has(struct client *client, const char *sandbox, const char *name,
                     struct error *err)
{
    auto_free char *path = text_format("/v1/sandboxes/%s/commands", sandbox);
    struct command_body body = {
        {.argv = TEXT_LIST("sh", "-c", (HOST_PROGRAMS_ON_PATH "; command -v \"$0\""), name)}};
    auto_buffer struct buffer events = {0};
    struct request request = {"POST",
                              path,
                              command_body_message(&body),
                              "Accept: text/event-stream",
                              .write_reply = collect,
                              .context = &events};
    int64_t code = -1;

    if (client_send(client, &request, err) < 0)
        return error_pass(err);
    for (struct bytes rest = buffer_bytes(&events);;) {
        auto_arena struct arena arena = {0};
        struct stream_frame frame = {0};
        struct server_event event;
        int more = event_take(&rest, &event, err);

        if (more <= 0)
            return more < 0 ? more : code == 0;
        if (event_to_frame(event, &arena, &frame, err) < 0)
            return error_pass(err);
        code = integer_or(frame.exit_code, code);
    }
}

/* Copies the program and its libraries into dir. It gives the digest of libc as the name for their
 * folder in the guest, so that a client with other libraries does not overwrite them. */
static int gather(const char *program, int dir, char ret_name[DIGEST_SIZE], struct error *err)
{
    auto_arena struct arena arena = {0};
    auto_free char *shim = NULL;
    struct text_map files = {0};

    text_map_set(&arena, &files, "program", program);
    if (program_find_own(SHIM, &shim, err) < 0 ||
        engine_files_add_libraries(&arena, &files, program, err) < 0)
        return error_pass(err);
    text_map_set(&arena, &files, SHIM, shim);
    FOR_EACH (file, files) {
        const char *source = file->value;
        bool is_program = text_equal(source, program);
        auto_fd int fd = open(source, O_RDONLY | O_CLOEXEC);

        if (fd < 0)
            return error_set(err, errno, "read %s", source);
        auto_fd int copy =
            file_clone(fd, dir, path_last_name(is_program ? program : file->key), 0755, err);
        if (copy < 0)
            return error_pass(err);
        if (fchmod(copy, 0755) < 0 ||
            (text_equal(path_last_name(source), "libc.so.6") &&
             (lseek(fd, 0, SEEK_SET) < 0 || digest_of_file(fd, ret_name) < 0)))
            return error_set(err, errno, "copy %s", source);
    }
    return 0;
}

/* The script is sent last, since its presence means that the program is complete. */
static int send_script(struct client *client, const char *sandbox, const char *scratch,
                       const char *name, const char *text, struct error *err)
{
    auto_free char *source = text_format("%s/script", scratch);
    auto_free char *path = text_format(HOST_PROGRAMS_FOLDER "/bin/%s", name);

    if (file_replace(AT_FDCWD, source, bytes_of_text(text), 0755, SURVIVES_CRASH, err) < 0)
        return error_pass(err);
    if (chmod(source, 0755) < 0)
        return error_set(err, errno, "write %s", source);
    return transfer_upload(client, source, &(struct guest_path){sandbox, path, "root"}, err);
}

static int install(struct client *client, const char *sandbox, const struct tool *tool,
                   struct error *err)
{
    auto_free char *program =
        *tool->program == '/' ? text_copy(tool->program) : program_find(tool->program);
    auto_scratch char *scratch = NULL;
    char digest[DIGEST_SIZE] = "";

    if (!program || access(program, X_OK) < 0)
        return error_say(err, ENOPKG,
                         "on this machine, run `apt-get install --no-install-recommends %s`",
                         tool->package);
    if (scratch_make(&scratch, err) < 0)
        return error_pass(err);

    auto_free char *files = text_format("%s/files/.", scratch);
    auto_fd int dir = folder_make(AT_FDCWD, files, 0755, err);
    if (dir < 0 || gather(program, dir, digest, err) < 0)
        return error_pass(err);
    (void)fchmod(dir, 0755);

    const char *name = path_last_name(program);
    auto_free char *folder = text_format(HOST_PROGRAMS_FOLDER "/%.12s", digest);
    auto_free char *start =
        text_format("#!/bin/sh\nexec %s/" LOADER " --library-path %s --preload %s/" SHIM " %s/%s",
                    folder, folder, folder, folder, name);
    auto_free char *plain = text_format("%s \"$@\"\n", start);
    auto_free char *script = text_format("%s %s \"$@\"\n", start, tool->first_argument);
    if (transfer_upload(client, files, &(struct guest_path){sandbox, folder, "root"}, err) < 0 ||
        (*tool->first_argument && send_script(client, sandbox, scratch, name, plain, err) < 0))
        return error_pass(err);
    return send_script(client, sandbox, scratch, tool->command, script, err);
}

int host_program_provide(struct client *client, const char *sandbox, const char *command,
                         struct error *err)
{
    auto_free char *first = bytes_to_text(bytes_of(command, strcspn(command, " ")));

    for (const struct tool *tool = tools; tool < tools + COUNT_OF(tools); tool++) {
        if (!text_equal(first, tool->command))
            continue;
        int is_there = guest_has(client, sandbox, first, err);
        if (is_there < 0 || (!is_there && install(client, sandbox, tool, err) < 0))
            return error_wrap(err, "give the sandbox %s", path_last_name(tool->program));
        return 1;
    }
    return 0;
}
