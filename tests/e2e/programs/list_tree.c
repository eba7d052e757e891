/* Prints all that an image says of each file under a folder. It is linked statically, so it runs in
 * an image that has nothing else, and on the host for comparison. */
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

static unsigned long hash_of(const char *path)
{
    unsigned long hash = 5381;
    FILE *file = fopen(path, "r");

    for (int byte; file && (byte = getc_unlocked(file)) != EOF;)
        hash = hash * 33 + byte;
    return file && fclose(file) == 0 ? hash : 0;
}

static int describe(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    static char names[65536], value[65536];
    ssize_t length = llistxattr(path, names, sizeof(names));
    ssize_t target = readlink(path, value, sizeof(value));

    (void)kind, (void)place;
    printf("%s %o %u:%u %lx %.*s", path, status->st_mode, status->st_uid, status->st_gid,
           (unsigned long)status->st_rdev, (int)(target < 0 ? 0 : target), value);
    if (S_ISREG(status->st_mode))
        printf(" %ld %lx %ld links:%lu", (long)status->st_size, hash_of(path),
               (long)status->st_mtime, (unsigned long)status->st_nlink);
    printf("\n");
    for (const char *name = names; length > 0 && name < names + length; name += strlen(name) + 1) {
        ssize_t size = lgetxattr(path, name, value, sizeof(value));

        printf("%s %s=", path, name);
        for (ssize_t i = 0; i < size; i++)
            printf("%02x", (unsigned char)value[i]);
        printf("\n");
    }
    return 0;
}

int main(int argc, char **argv)
{
    return argc != 2 || chdir(argv[1]) < 0 || nftw(".", describe, 64, FTW_PHYS) < 0;
}
