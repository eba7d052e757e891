/* This library is preloaded into the OpenSSH programs that `berth ssh` copies to a guest. They exit
 * if their user has no line in /etc/passwd, and many images have none. */
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

struct passwd *getpwuid(uid_t uid)
{
    static struct passwd account;
    static char texts[16384], none[] = "", top[] = "/", shell[] = "/bin/sh";
    struct passwd *found = NULL;
    char *name = getenv("USER"), *home = getenv("HOME");

    (void)getpwuid_r(uid, &account, texts, sizeof(texts), &found);
    if (found || uid != getuid())
        return found;
    account =
        (struct passwd){name ? name : none, none, uid, getgid(), none, home ? home : top, shell};
    return &account;
}
