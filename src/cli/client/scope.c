#include "cli/client/scope.h"

#include "lib/base/program.h"

bool scope_prefix(const char *ret[SCOPE_WORDS])
{
    const char *const trial[SCOPE_WORDS + 2] = {"systemd-run",
                                                geteuid() == 0 ? "--system" : "--user",
                                                "--scope",
                                                "--quiet",
                                                "--description=berth",
                                                "--property=Delegate=yes",
                                                "--property=TasksMax=infinity",
                                                "true"};
    struct error ignored;

    memcpy(ret, trial, SCOPE_WORDS * sizeof(*ret));
    return file_exists(AT_FDCWD, "/sys/fs/cgroup/cgroup.controllers") &&
           program_run(AT_FDCWD, trial, NULL, &ignored) == 0;
}
