#include "lib/base/program.h"

#include <libgen.h>
#include <limits.h>
#include <sys/mman.h>

#include "lib/base/spawning.h"

#define OUTPUT_LIMIT (16 * MIB)
#define QUOTED_OUTPUT 400

int program_find_own(const char *name, char **ret, struct error *err)
{
    char self[PATH_MAX] = "";

    if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
        return error_set(err, errno, "find this program");

    const char *here = dirname(self);
    char *places[] = {
        text_format("%s/%s", here, name),
        text_format("%s/../%s", here, name), /* for a test or a benchmark in the build folder */
        text_format("%s/../libexec/berth/%s", here, name),
        text_format("%s/%s", BERTH_LIBEXEC, name),
    };
    char *found = NULL;

    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (!found && access(places[i], X_OK) == 0)
            found = places[i];
        else
            free(places[i]);
    }
    if (!found)
        return error_say(err, ENOPKG, "%s is missing from %s; build or install berth again", name,
                         BERTH_LIBEXEC);
    *ret = found;
    return 0;
}

char *program_find(const char *name)
{
    const char *path = getenv("PATH");
    auto_free char *folders = text_format("%s:/usr/bin:/usr/sbin:/sbin", path ? path : "");
    char *rest = NULL;

    for (char *folder = strtok_r(folders, ":", &rest); folder;
         folder = strtok_r(NULL, ":", &rest)) {
        auto_free char *candidate = text_format("%s/%s", folder, name);
        if (folder[0] == '/' && access(candidate, X_OK) == 0)
            return take_pointer(candidate);
    }
    return NULL;
}

static int run(int dir, const char *const argv[], int input, struct buffer *output,
               struct error *err)
{
    auto_free char *path = strchr(argv[0], '/') ? text_copy(argv[0]) : program_find(argv[0]);
    auto_buffer struct buffer unwanted = {0};
    int ends[2];

    if (!path)
        return error_say(err, ENOPKG, "%s is not installed; berth doctor names its package",
                         argv[0]);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, errno, "run %s", argv[0]);
    if (!output)
        output = &unwanted;

    const int fds[] = {input < 0 ? SPAWN_NULL : input, ends[1],
                       input < 0 ? ends[1] : STDERR_FILENO};
    pid_t child = spawn_program(
        &(struct spawn_plan){path, argv, .fds = fds, .fd_count = COUNT_OF(fds), .dir = &dir});
    close_fd(&ends[1]);
    int result = child < 0 ? child : io_read_to_end(ends[0], OUTPUT_LIMIT, output);
    close_fd(&ends[0]);
    int status = child < 0 ? 0 : spawn_wait(child);
    if (result < 0)
        return error_set(err, result, "run %s", argv[0]);
    if (status > 0)
        return error_say(err, EIO, "%s failed: %s", argv[0],
                         buffer_text(output) + output->len - min_size(output->len, QUOTED_OUTPUT));
    return 0;
}

int program_run(int dir, const char *const argv[], struct buffer *output, struct error *err)
{
    return run(dir, argv, -1, output, err);
}

int program_ask(const char *const argv[], const char *question, struct buffer *answer,
                struct error *err)
{
    auto_fd int input = memfd_create("question", MFD_CLOEXEC);

    if (input < 0 || pwrite(input, question, strlen(question), 0) < 0)
        return error_set(err, errno, "run %s", argv[0]);
    return run(AT_FDCWD, argv, input, answer, err);
}
