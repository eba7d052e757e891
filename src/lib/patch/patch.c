#include "lib/patch/patch.h"

#include <limits.h>
#include <spawn.h>
#include <sys/wait.h>

#define NO_FILE "/dev/null"

/* One side of a change. Its mode is git's, and 0 if a patch has no place for it. */
struct version {
    const char *file;
    unsigned mode;
    bool is_binary;
    struct buffer content;
};

#define auto_version __attribute__((cleanup(version_free)))

static void version_free(struct version *version)
{
    buffer_free(&version->content);
}

static int version_load(const char *file, const struct stat *status, struct version *ret,
                        struct error *err)
{
    ret->file = file;
    if (status && S_ISLNK(status->st_mode)) {
        char target[PATH_MAX];
        ssize_t length = readlink(file, target, sizeof(target) - 1);

        ret->mode = S_IFLNK;
        buffer_append(&ret->content, bytes_of(target, length < 0 ? 0 : length));
    } else if (status && S_ISREG(status->st_mode)) {
        ret->mode = status->st_mode & S_IXUSR ? S_IFREG | 0755 : S_IFREG | 0644;
        if (status->st_size <= PATCH_FILE_LIMIT &&
            file_read(AT_FDCWD, file, PATCH_FILE_LIMIT, &ret->content, err) < 0)
            return error_pass(err);
        ret->is_binary = status->st_size > PATCH_FILE_LIMIT ||
                         memchr(buffer_text(&ret->content), '\0', ret->content.len);
    }
    return 0;
}

/* Quoted as in C where it must be, so that no name can forge a line of the patch. */
static char *label_of(char side, const char *path)
{
    auto_buffer struct buffer label = {0};
    bool is_plain = true;

    for (const uint8_t *at = (const uint8_t *)path; *at; at++) {
        bool is_odd = *at < ' ' || *at > '~' || *at == '"' || *at == '\\';
        buffer_printf(&label, is_odd ? "\\%03o" : "%c", *at);
        is_plain &= !is_odd && *at != ' ';
    }
    return text_format(is_plain ? "%c%s" : "\"%c%s\"", side, buffer_text(&label));
}

/* A hunk that adds or removes all of the content. */
static void append_whole(struct buffer *out, char sign, const struct buffer *content)
{
    const char *text = buffer_text(content);
    size_t lines = 0;

    for (size_t i = 0; i < content->len; i++)
        lines += text[i] == '\n' || i + 1 == content->len;
    buffer_printf(out, sign == '+' ? "@@ -0,0 +1,%zu @@\n" : "@@ -1,%zu +0,0 @@\n", lines);
    while (*text) {
        int length = (int)strcspn(text, "\n");
        buffer_printf(out, "%c%.*s\n%s", sign, length, text,
                      text[length] ? "" : "\\ No newline at end of file\n");
        text += length + (text[length] != '\0');
    }
}

/* In the guest another thread reaps every child, so waitpid cannot give diff's exit code. A shell
 * prints it after the output instead. */
static int append_hunks(struct buffer *out, const char *const arguments[4], struct error *err)
{
    const char *const argv[] = {
        "sh",
        "-c",
        "diff -a -u --label \"$1\" --label \"$2\" \"$3\" \"$4\"; echo \" $?\"",
        "sh",
        arguments[0],
        arguments[1],
        arguments[2],
        arguments[3],
        NULL};
    static const char ending[] = " 1\n";
    char *const environment[] = {"PATH=/usr/bin:/bin", "LC_ALL=C", NULL};
    auto_buffer struct buffer output = {0};
    posix_spawn_file_actions_t actions;
    int ends[2];
    pid_t child;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, errno, "create a pipe");
    auto_fd int reader = ends[0];
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    int failure = posix_spawn(&child, "/bin/sh", &actions, NULL, (char *const *)argv, environment);
    posix_spawn_file_actions_destroy(&actions);
    close_fd(&ends[1]);
    if (failure || io_read_to_end(reader, 8 * PATCH_FILE_LIMIT, &output) < 0 ||
        output.len < strlen(ending) ||
        !text_equal(buffer_text(&output) + output.len - strlen(ending), ending))
        return error_say(err, EIO, "diff(1) failed on %.400s", arguments[1]);
    (void)waitpid(child, NULL, 0);
    buffer_append(out, bytes_of(output.ptr, output.len - strlen(ending)));
    return 0;
}

static bool have_same_text(const struct version *old, const struct version *new)
{
    return old->content.len ==
           new->content.len &&memcmp(buffer_text(&old->content), buffer_text(&new->content),
                                     old->content.len) == 0;
}

static int append_file(struct buffer *out, const char *path, const struct version *old,
                       const struct version *new, struct error *err)
{
    auto_free char *old_name = label_of('a', path);
    auto_free char *new_name = label_of('b', path);
    const char *from = old->mode ? old_name : NO_FILE, *to = new->mode ? new_name : NO_FILE;
    bool is_unread = (old->is_binary && !old->content.len) || (new->is_binary && !new->content.len);
    bool is_same = !is_unread && have_same_text(old, new);

    if (is_same && old->mode == new->mode)
        return 0;
    buffer_printf(out, "diff --git %s %s\n", old_name, new_name);
    if (!old->mode || !new->mode)
        buffer_printf(out, "%s file mode %o\n", old->mode ? "deleted" : "new",
                      old->mode | new->mode);
    else if (old->mode != new->mode)
        buffer_printf(out, "old mode %o\nnew mode %o\n", old->mode, new->mode);
    if (is_same)
        return 0;
    if (old->is_binary || new->is_binary) {
        buffer_printf(out, "Binary files %s and %s differ\n", from, to);
        return 0;
    }
    if (old->mode && new->mode)
        return append_hunks(out, (const char *[]){from, to, old->file, new->file}, err);
    buffer_printf(out, "--- %s\n+++ %s\n", from, to);
    append_whole(out, old->mode ? '-' : '+', old->mode ? &old->content : &new->content);
    return 0;
}

int patch_append(struct buffer *out, const struct change *change, struct error *err)
{
    static const struct version none = {0};
    auto_version struct version old = {0};
    auto_version struct version new = {0};

    if (version_load(change->before_file, change->before, &old, err) < 0 ||
        version_load(change->after_file, change->after, &new, err) < 0)
        return error_pass(err);
    if ((!S_ISLNK(old.mode) && !S_ISLNK(new.mode)) ||
        (old.mode == new.mode &&have_same_text(&old, &new)))
        return append_file(out, change->path, &old, &new, err);
    /* A link is replaced, never edited. */
    if (append_file(out, change->path, &old, &none, err) < 0)
        return error_pass(err);
    return append_file(out, change->path, &none, &new, err);
}
