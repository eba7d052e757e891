#include "guest/account.h"

#include "guest/identity.h"
#include "lib/base/file.h"
#include "lib/base/thread.h"
#include "protocol/reasons.h"

#define DATABASE_LIMIT (16 * MIB)
#define GROUP_LIMIT 65536
/* A file that changed this recently could change again with the same time stamp. */
#define SETTLING_S 2

/* /etc/passwd and /etc/group both have the name and the id in the same columns. */
enum column {
    COLUMN_NAME = 0,
    COLUMN_ID = 2,
    COLUMN_PRIMARY_GROUP = 3,
    COLUMN_MEMBERS = 3,
    COLUMN_HOME = 5,
    COLUMN_SHELL = 6,
    COLUMN_COUNT = 7,
};

struct row {
    char *columns[COLUMN_COUNT];
    int64_t id;
};

static bool parse_id(const char *text, int64_t *ret)
{
    return text_to_integer(text, 0, UINT32_MAX - 1, ret);
}

/* An image need not have the file, so one that cannot be read has no rows. */
static char *load_rows(const char *path, struct buffer *storage)
{
    struct error ignored;

    return file_read(AT_FDCWD, path, DATABASE_LIMIT, storage, &ignored) < 0 ? NULL
                                                                            : (char *)storage->ptr;
}

static bool next_row(char **rows, struct row *ret)
{
    for (char *line; (line = strsep(rows, "\r\n"));) {
        for (size_t i = 0; i < COLUMN_COUNT; i++)
            ret->columns[i] = line ? strsep(&line, ":") : "";
        if (parse_id(ret->columns[COLUMN_ID], &ret->id))
            return true;
    }
    return false;
}

static const char *text_or(const char *text, const char *fallback)
{
    return *text ? text : fallback;
}

static bool find_user(const char *user, struct account *ret)
{
    auto_buffer struct buffer storage = {0};
    char *rows = load_rows("/etc/passwd", &storage);
    int64_t uid = 0, gid;
    bool numeric = parse_id(user, &uid);

    for (struct row row; next_row(&rows, &row);) {
        if ((numeric ? row.id != uid : !text_equal(row.columns[COLUMN_NAME], user)) ||
            !parse_id(row.columns[COLUMN_PRIMARY_GROUP], &gid))
            continue;
        *ret = (struct account){.name = text_copy(row.columns[COLUMN_NAME]),
                                .uid = row.id,
                                .gid = gid,
                                .home = text_copy(text_or(row.columns[COLUMN_HOME], "/")),
                                .shell = text_copy(text_or(row.columns[COLUMN_SHELL], "/bin/sh"))};
        return true;
    }
    if (!numeric && !text_equal(user, "root"))
        return false;
    *ret = (struct account){.name = text_copy(uid ? user : "root"),
                            .uid = uid,
                            .home = text_copy("/"),
                            .shell = text_copy("/bin/sh")};
    return true;
}

static bool find_group(const char *group, gid_t *ret)
{
    auto_buffer struct buffer storage = {0};
    char *rows = load_rows("/etc/group", &storage);
    struct row row;
    bool found = parse_id(group, &row.id);

    while (!found && next_row(&rows, &row))
        found = text_equal(row.columns[COLUMN_NAME], group);
    if (found)
        *ret = row.id;
    return found;
}

static void add_group(struct account *account, gid_t gid)
{
    account->groups = alloc_resize(account->groups, account->group_count + 1, sizeof(gid_t));
    account->groups[account->group_count++] = gid;
}

static bool is_member(char *members, const char *name)
{
    while (members && *members) {
        if (text_equal(strsep(&members, ","), name))
            return true;
    }
    return false;
}

static void add_memberships(struct account *account)
{
    auto_buffer struct buffer storage = {0};
    char *rows = load_rows("/etc/group", &storage);

    for (struct row row; account->group_count < GROUP_LIMIT && next_row(&rows, &row);) {
        if (row.id != account->gid && is_member(row.columns[COLUMN_MEMBERS], account->name))
            add_group(account, row.id);
    }
}

static int look_up(const char *user, struct account *ret, struct error *err)
{
    auto_free char *wanted = text_copy(user);
    auto_account struct account account = {0};
    char *group = wanted;
    const char *name = strsep(&group, ":");

    if (!find_user(name, &account))
        return error_refuse(err, EINVAL, REASON_UNKNOWN_USER,
                            "the sandbox has no user \"%s\"; name one from its /etc/passwd, or a "
                            "numeric id",
                            name);
    if (group && !find_group(group, &account.gid))
        return error_refuse(err, EINVAL, REASON_UNKNOWN_USER,
                            "the sandbox has no group \"%s\"; name one from its /etc/group, or a "
                            "numeric id",
                            group);
    add_group(&account, account.gid);
    if (!group)
        add_memberships(&account);
    *ret = account;
    account = (struct account){0};
    return 0;
}

/* Tells whether the two files have changed. */
struct stamps {
    struct {
        ino_t inode;
        struct timespec changed;
    } files[2];
};

static bool take_stamps(struct stamps *ret)
{
    static const char *const paths[] = {"/etc/passwd", "/etc/group"};
    struct stat status;

    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (stat(paths[i], &status) < 0)
            return false;
        ret->files[i].inode = status.st_ino;
        ret->files[i].changed = status.st_ctim;
    }
    return true;
}

static bool have_settled(const struct stamps *stamps)
{
    int64_t limit = clock_wall_ms() / 1000 - SETTLING_S;

    return stamps->files[0].changed.tv_sec < limit && stamps->files[1].changed.tv_sec < limit;
}

static struct account copy_of(const struct account *account)
{
    struct account copy = {.name = text_copy(account->name),
                           .uid = account->uid,
                           .gid = account->gid,
                           .home = text_copy(account->home),
                           .shell = text_copy(account->shell)};

    for (size_t i = 0; i < account->group_count; i++)
        add_group(&copy, account->groups[i]);
    return copy;
}

/* Every command and file call looks up a user, so this keeps the last answer for root and the last
 * for any other user. */
static int find_cached(const char *user, struct account *ret, struct error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct answer {
        struct stamps stamps;
        struct account account;
        char *user;
    } answers[2];
    auto_free char *wanted = user && *user ? text_copy(user) : identity_user();
    struct stamps stamps;

    if (!take_stamps(&stamps))
        return look_up(wanted, ret, err);

    struct answer *known = &answers[text_equal(wanted, "root")];
    scoped_lock(&lock);
    if (!text_equal(wanted, known->user) || memcmp(&stamps, &known->stamps, sizeof(stamps)) != 0) {
        free(take_pointer(known->user));
        account_free(&known->account);
        if (look_up(wanted, &known->account, err) < 0)
            return error_pass(err);
        known->stamps = stamps;
        known->user = have_settled(&stamps) ? take_pointer(wanted) : NULL;
    }
    *ret = copy_of(&known->account);
    return 0;
}

void account_free(struct account *account)
{
    free(account->name);
    free(account->groups);
    free(account->home);
    free(account->shell);
    *account = (struct account){0};
}

int account_find(const char *user, struct account *ret, struct error *err)
{
    if (!user || *user != '?')
        return find_cached(user, ret, err);

    auto_free char *usual = identity_user();
    return text_equal(usual, "root") && find_cached(user + 1, ret, err) == 0
               ? 0
               : find_cached(NULL, ret, err);
}
