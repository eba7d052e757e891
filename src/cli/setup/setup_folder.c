#include "cli/setup/setup_folder.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "lib/base/program.h"

/* The outer folder hides the setuid programs of a half-built image from the host's users. */
#define WORK_FOLDER "setup/work"

int setup_folder_open(int home, const char *mirror, struct setup_folder *ret, struct error *err)
{
    *ret = (struct setup_folder){.home = home, .work = -1, .mirror = mirror};
    ret->lock = openat(home, "setup.lock", O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    if (ret->lock < 0)
        return error_set(err, errno, "open setup.lock");
    if (flock(ret->lock, LOCK_EX | LOCK_NB) < 0) {
        fputs("Waiting for another berth setup to finish\n", stderr);
        if (flock(ret->lock, LOCK_EX) < 0)
            return error_set(err, errno, "lock setup.lock");
    }
    ret->work = folder_make(home, WORK_FOLDER, 0700, err);
    return ret->work < 0 ? error_pass(err) : 0;
}

void setup_folder_close(struct setup_folder *folder)
{
    close_fd(&folder->work);
    close_fd(&folder->lock);
}

static bool make_mounts_private(void)
{
    if (unshare(CLONE_NEWNS) < 0)
        return false;
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0)
        return true;
    if (errno != EINVAL)
        return false;

    /* In a chroot, "/" may not be a mount point. Joining the new namespace leads to its real
     * root, where the same call works; then the old root and working folder are put back. */
    auto_fd int root = open("/", O_PATH | O_CLOEXEC);
    auto_fd int here = open(".", O_PATH | O_CLOEXEC);
    auto_fd int own = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    return root >= 0 && here >= 0 && own >= 0 && setns(own, CLONE_NEWNS) == 0 &&
           mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 && fchdir(root) == 0 &&
           chroot(".") == 0 && fchdir(here) == 0;
}

/* Nothing of the caller's environment shapes the image; only the way to the mirror is passed on. */
static char **step_environment(const char *mirror)
{
    static const char *const passed[] = {"http_proxy", "https_proxy", "no_proxy", "TERM"};
    char **variables = alloc_zeroed((COUNT_OF(passed) + 4) * sizeof(char *));
    size_t count = 0;

    variables[count++] = text_copy("PATH=/usr/sbin:/usr/bin:/sbin:/bin");
    variables[count++] = text_copy("LC_ALL=C.UTF-8");
    variables[count++] = text_format("MIRROR=%s", mirror ? mirror : "");
    for (size_t i = 0; i < COUNT_OF(passed); i++) {
        const char *value = getenv(passed[i]);
        if (value)
            variables[count++] = text_format("%s=%s", passed[i], value);
    }
    return variables;
}

/* The script is PID 1 of a namespace that ends when berth does, and holds the lock until then, so
 * no process of an interrupted run is left when the next run starts. Returns only if it fails. */
static void become_step(const struct setup_folder *folder, const char *script, const char *step)
{
    const char *const as_root[] = {"unshare", "--pid", "--kill-child", script, step, NULL};
    const char *const as_user[] = {"unshare", "--map-root-user", "--map-auto", "--mount",
                                   "--pid",   "--kill-child",    script,       step,
                                   NULL};
    auto_free char *program = program_find("unshare");
    bool root = geteuid() == 0;

    (void)signal(SIGPIPE, SIG_DFL);
    if (program && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && fcntl(folder->lock, F_SETFD, 0) == 0 &&
        dup2(STDERR_FILENO, STDOUT_FILENO) >= 0 && fchdir(folder->work) == 0 &&
        (!root || make_mounts_private()))
        execve(program, (char *const *)(root ? as_root : as_user),
               step_environment(folder->mirror));
}

static int run_step(const struct setup_folder *folder, const char *step, struct error *err)
{
    auto_free char *script = NULL;
    int status;

    if (program_find_own("berth-setup", &script, err) < 0)
        return error_pass(err);

    pid_t child = fork();
    if (child == 0) {
        become_step(folder, script, step);
        perror("berth: enter private namespaces with unshare");
        _exit(1);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return error_set(err, errno, "run the %s step", step);
    if (status != 0)
        return error_say(err, EIO,
                         "the %s step failed for the reason above. berth doctor checks the host, "
                         "--mirror names another Debian archive, and the next berth setup goes on "
                         "from here",
                         step);
    return 0;
}

int setup_folder_make(struct setup_folder *folder, const char *step, const char *product,
                      struct error *err)
{
    return file_exists(folder->work, product) ? 0 : run_step(folder, step, err);
}

int setup_folder_clear(struct setup_folder *folder, struct error *err)
{
    if (tree_remove(folder->home, "setup", err) == 0)
        return 0;
    return run_step(folder, "clean", err) < 0 ? error_pass(err)
                                              : tree_remove(folder->home, "setup", err);
}
