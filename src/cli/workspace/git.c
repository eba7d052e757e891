#include "cli/workspace/git.h"

#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "cli/terminal/signals.h"
#include "lib/base/spawning.h"
#include "lib/base/text_list.h"
#include "protocol/reasons.h"

#define OUTPUT_LIMIT (512 * MIB)
#define MEMORY_LIMIT (4 * GIB)
#define QUOTED_ERRORS 400
#define READ_SIZE (64 * KIB)
#define EXIT_FATAL 128

static void add_words(struct arena *arena, struct text_list *list, const char *const *words)
{
    while (words && *words)
        LIST_ADD(arena, list, *words++);
}

/* Git's other variables could point it at another repository, as they do when a hook runs berth. */
static bool is_passed_on(const char *variable, bool is_scratch)
{
    if (text_starts_with(variable, "GIT_CONFIG_"))
        return !is_scratch && !text_starts_with(variable, "GIT_CONFIG_PARAMETERS=");
    return !text_starts_with(variable, "LC_ALL=") &&
           (!text_starts_with(variable, "GIT_") || text_starts_with(variable, "GIT_EXEC_PATH="));
}

static const char *const *make_environment(const struct git_call *call, struct arena *arena)
{
    struct text_list env = {0};

    add_words(arena, &env,
              (const char *[]){"LC_ALL=C", "GIT_NO_REPLACE_OBJECTS=1", "GIT_OPTIONAL_LOCKS=0",
                               "GIT_FLUSH=1", "GIT_ALLOW_PROTOCOL=", "GIT_NO_LAZY_FETCH=1", NULL});
    add_words(arena, &env, call->variables);
    if (call->git_dir || call->is_scratch)
        LIST_ADD(arena, &env,
                 arena_format(arena, "GIT_DIR=%s", call->git_dir ? call->git_dir : "/dev/null"));
    if (call->is_scratch)
        add_words(arena, &env,
                  (const char *[]){"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", NULL});
    for (char **variable = environ; *variable; variable++) {
        if (is_passed_on(*variable, call->is_scratch))
            LIST_ADD(arena, &env, *variable);
    }
    LIST_ADD(arena, &env, NULL);
    return env.items;
}

/* This must run the git that the user's shell runs, and program_find would look in other folders.
 */
static int spawn(const struct git_call *call, const char *const *words, const int streams[3],
                 pid_t *ret, struct error *err)
{
    posix_spawn_file_actions_t actions;
    auto_arena struct arena arena = {0};
    struct text_list argv =
        TEXT_LIST("git", "-C", call->folder, "-c", "core.hooksPath=/dev/null", "-c",
                  "core.fsmonitor=", "-c", "safe.bareRepository=explicit");

    add_words(&arena, &argv, words);
    LIST_ADD(&arena, &argv, NULL);
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd < 3; fd++)
        posix_spawn_file_actions_adddup2(&actions, streams[fd], fd);

    int failure = posix_spawnp(ret, "git", &actions, NULL, (char *const *)argv.items,
                               (char *const *)make_environment(call, &arena));
    posix_spawn_file_actions_destroy(&actions);
    if (failure == ENOENT)
        return error_say(err, ENOPKG, "this needs git on this machine; install it");
    if (failure)
        return error_set(err, failure, "run git");
    if (call->cpu_limit_s) {
        (void)prlimit(*ret, RLIMIT_CPU, &(struct rlimit){call->cpu_limit_s, call->cpu_limit_s},
                      NULL);
        (void)prlimit(*ret, RLIMIT_DATA, &(struct rlimit){MEMORY_LIMIT, MEMORY_LIMIT}, NULL);
    }
    return 0;
}

static int report(int errors, struct error *err)
{
    char text[QUOTED_ERRORS + 1] = "";
    ssize_t length = pread(errors, text, QUOTED_ERRORS, 0);

    while (length > 0 && text[length - 1] == '\n')
        text[--length] = '\0';
    for (char *at = text; (at = strchr(at, '\n'));)
        *at = ' ';
    if (!*text)
        return error_refuse(err, EIO, REASON_GIT_FAILED,
                            "git was killed, or has reached its time limit");
    return error_refuse(err, EIO, REASON_GIT_FAILED, "git says: %s", text);
}

/* Returns 1 if there may be more, and 0 at the end. */
static int read_some(int fd, struct buffer *into, struct error *err)
{
    ssize_t count = read(fd, buffer_reserve(into, READ_SIZE), READ_SIZE);

    if (count < 0 && errno != EINTR)
        return errno == ECONNRESET ? 0 : error_set(err, errno, "read from git");
    buffer_commit(into, count < 0 ? 0 : count);
    if (into->len > OUTPUT_LIMIT)
        return error_refuse(err, EFBIG, REASON_GIT_FAILED, "git's answer is over 512 MiB");
    return signals_check(err) < 0 ? error_pass(err) : count != 0;
}

static int await_exit(pid_t pid, int result, struct error *err)
{
    int status = 0;

    for (;;) {
        if (result < 0 || (result = signals_check(err)) < 0)
            (void)kill(pid, SIGTERM);
        if (waitpid(pid, &status, 0) >= 0 || errno != EINTR)
            return result < 0 ? result : WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FATAL;
    }
}

static int open_input(const struct git_call *call)
{
    if (call->input_file)
        return open(call->input_file, O_RDONLY | O_CLOEXEC);

    auto_fd int fd = memfd_create("input", MFD_CLOEXEC);
    return fd < 0 || io_write_at(fd, call->input, 0) < 0 ? -1 : take_fd(&fd);
}

int git_run_words(const struct git_call *call, const char *const *words, struct error *err)
{
    auto_buffer struct buffer unwanted = {0};
    struct buffer *output = call->output ? call->output : &unwanted;
    auto_fd int input = open_input(call);
    auto_fd int errors = memfd_create("errors", MFD_CLOEXEC);
    int ends[2] = {-1, -1};
    pid_t pid;

    if (call->output_file)
        ends[1] = open(call->output_file, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    else
        (void)pipe2(ends, O_CLOEXEC);
    auto_fd int reader = ends[0];
    auto_fd int writer = ends[1];
    if (input < 0 || errors < 0 || writer < 0)
        return error_set(err, errno, "run git");
    if (spawn(call, words, (const int[]){input, writer, errors}, &pid, err) < 0)
        return error_pass(err);
    close_fd(&writer);

    int result = reader >= 0;
    for (output->len = 0; result > 0;)
        result = read_some(reader, output, err);
    close_fd(&reader);
    int code = await_exit(pid, result, err);
    return code <= 0 || (call->answers_by_status && code < EXIT_FATAL) ? code : report(errors, err);
}

int git_ask_words(const struct git_call *call, const char *const *words, char **ret,
                  struct error *err)
{
    auto_buffer struct buffer output = {0};
    struct git_call asking = *call;

    asking.output = &output;
    asking.answers_by_status = true;
    int code = git_run_words(&asking, words, err);
    if (code < 0)
        return code;
    if (output.len && output.ptr[output.len - 1] == '\n')
        output.len--;
    *ret = code ? NULL : bytes_to_text(buffer_bytes(&output));
    return 0;
}

char *git_next_field(struct buffer *output, size_t *position, char separator)
{
    if (*position >= output->len)
        return NULL;

    char *start = (char *)output->ptr + *position;
    char *end = memchr(start, separator, output->len - *position);
    size_t length = end ? (size_t)(end - start) : output->len - *position;
    start[length] = '\0';
    *position += length + 1;
    return start;
}

int git_session_open(struct git_session *session, const struct git_call *call,
                     const char *const *words, struct error *err)
{
    int ends[2];

    session->errors = memfd_create("errors", MFD_CLOEXEC);
    if (session->errors < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "run git");
    auto_fd int theirs = ends[1];
    session->socket = ends[0];
    return spawn(call, words, (const int[]){theirs, theirs, session->errors}, &session->pid, err);
}

int git_session_ask(struct git_session *session, const char *question, size_t field_count,
                    struct buffer *answer, struct error *err)
{
    int more =
        io_write_all(session->socket, bytes_of(question, strlen(question) + 1), FOREVER) == 0;

    answer->len = 0;
    for (size_t seen = 0; more > 0 && field_count;) {
        more = read_some(session->socket, answer, err);
        for (; seen < answer->len && field_count; seen++)
            field_count -= !answer->ptr[seen];
    }
    return more < 0 ? more : field_count ? report(session->errors, err) : 0;
}

void git_session_close(struct git_session *session)
{
    close_fd(&session->socket);
    close_fd(&session->errors);
    if (session->pid > 0)
        (void)spawn_wait(session->pid);
    session->pid = 0;
}
