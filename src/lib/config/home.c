#include "lib/config/home.h"

#include <ctype.h>
#include <pwd.h>
#include <sys/file.h>

#include "lib/base/uuid.h"
#include "protocol/config/announcement.h"
#include "protocol/reasons.h"

#define HOME_FORMAT 1
#define TOKEN_PREFIX "e2b_" /* E2B's SDKs take no other */
#define TOKEN_RANDOM_BYTES 20
#define TOKEN_MIN_LENGTH 16
#define WORD_LIMIT 256
#define CLAIM_TIMEOUT_MS 3000
#define CLAIM_RETRY_MS 10

/* As deploy/debian installs them. */
#define SERVICE_HOME "/var/lib/berth"
#define SERVICE_SETTINGS "/etc/berth/berth.conf"
#define SERVICE_SCRIPT "/usr/libexec/berth/berth-service"

static bool service_is_installed(void)
{
    return file_exists(AT_FDCWD, SERVICE_SCRIPT);
}

static bool belongs_to_service(int home)
{
    struct stat ours;
    struct stat theirs;

    return service_is_installed() && fstat(home, &ours) == 0 && stat(SERVICE_HOME, &theirs) == 0 &&
           ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

const char *home_settings_file(int home)
{
    return belongs_to_service(home) ? SERVICE_SETTINGS : "berth.conf";
}

int home_allows_start(int home, struct error *err)
{
    const char *chosen = getenv("BERTH_HOME");

    if (belongs_to_service(home))
        return error_say(err, ESRCH,
                         "the berth service is not running; start it with `sudo systemctl start "
                         "berth`, and see `sudo journalctl -u 'berth*'` if that fails");
    if (service_is_installed() && !(chosen && *chosen))
        return error_say(err, EPERM,
                         "this host has a berth service: use sudo, or set BERTH_URL and "
                         "BERTH_TOKEN. For a server of your own, set BERTH_HOME");
    return 0;
}

char *home_path(void)
{
    const char *chosen = getenv("BERTH_HOME");
    const char *data = getenv("XDG_DATA_HOME");
    const char *home = getenv("HOME");

    if (chosen && *chosen)
        return text_copy(chosen);
    if (geteuid() == 0 && service_is_installed())
        return text_copy(SERVICE_HOME);
    if (data && *data == '/')
        return text_format("%s/berth", data);
    if (!home || !*home) {
        const struct passwd *account = getpwuid(geteuid());
        home = account ? account->pw_dir : "";
    }
    return text_format("%s/.local/share/berth", home);
}

/* If several processes set up a new home at once, only one creates the file, and all read that one.
 */
static int create_once(int home, const char *name, const char *text, struct error *err)
{
    auto_free char *draft = text_format("%s.%s", name, uuid_short(uuid_new().text));

    if (file_replace(home, draft, bytes_of_text(text), 0600, SURVIVES_POWER_CUT, err) < 0)
        return error_pass(err);
    int failure = linkat(home, draft, home, name, 0) < 0 && errno != EEXIST ? errno : 0;
    (void)unlinkat(home, draft, 0);
    return failure ? error_set(err, failure, "write %s", name) : file_sync(home, ".", err);
}

static int read_word(int home, const char *name, char **ret, struct error *err)
{
    auto_buffer struct buffer text = {0};

    if (file_read(home, name, WORD_LIMIT, &text, err) < 0)
        return error_pass(err);
    while (text.len && isspace(text.ptr[text.len - 1]))
        text.len--;
    *ret = bytes_to_text(buffer_bytes(&text));
    return 0;
}

int home_check_format(int home, struct error *err)
{
    auto_free char *mark = NULL;
    int64_t format;

    if (read_word(home, "FORMAT", &mark, err) < 0)
        return error_pass(err);
    if (!text_to_integer(mark, 1, INT32_MAX, &format))
        return error_say(err, EBADMSG,
                         "its FORMAT file is not berth's; set BERTH_HOME to another folder");
    if (format > HOME_FORMAT)
        return error_say(err, EPROTONOSUPPORT,
                         "it has format %lld, and this berth reads up to %d; upgrade berth",
                         (long long)format, HOME_FORMAT);
    return 0;
}

static int furnish(int home, struct error *err)
{
    auto_free char *mark = text_format("%d\n", HOME_FORMAT);
    uint8_t secret[TOKEN_RANDOM_BYTES];
    char digits[2 * sizeof(secret) + 1];

    if ((!file_exists(home, "FORMAT") && create_once(home, "FORMAT", mark, err) < 0) ||
        home_check_format(home, err) < 0)
        return error_pass(err);
    if (file_exists(home, "token"))
        return 0;

    random_fill(secret, sizeof(secret));
    bytes_to_hex(bytes_of(secret, sizeof(secret)), digits);
    auto_free char *token = text_format(TOKEN_PREFIX "%s\n", digits);
    return create_once(home, "token", token, err);
}

int home_open(struct error *err)
{
    auto_free char *path = home_path();
    auto_fd int home = folder_make(AT_FDCWD, path, 0700, err);

    if (home < 0)
        return error_say(err, err->code,
                         "cannot use %.400s as berth's home: %s; set BERTH_HOME to another folder",
                         path, strerror(err->code));
    if (furnish(home, err) < 0)
        return error_wrap(err, "berth's home %.400s", path);
    return take_fd(&home);
}

int home_token(int home, char **ret, struct error *err)
{
    auto_free char *token = NULL;
    size_t length = 0;

    if (read_word(home, "token", &token, err) < 0)
        return error_pass(err);
    while (isgraph((unsigned char)token[length]))
        length++;
    if (length < TOKEN_MIN_LENGTH || token[length])
        return error_say(err, EBADMSG,
                         "the home's token file must hold one word of at least %d characters; "
                         "remove it, and berth makes a new one",
                         TOKEN_MIN_LENGTH);
    *ret = take_pointer(token);
    return 0;
}

/* serve.lock carries two locks that do not see each other. The flock is the claim, which the
 * server's children share. The record lock says that server.json is true; clients can test for it
 * without taking it. */
static bool is_announced(int home)
{
    auto_fd int fd = openat(home, "serve.lock", O_RDONLY | O_CLOEXEC);
    struct flock probe = {.l_type = F_RDLCK};

    return fd >= 0 && fcntl(fd, F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK;
}

static int read_url(int home, char **ret, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct announcement server = {0};

    if (document_read(home, "server.json", &arena, announcement_target(&server), err) < 0)
        return error_pass(err);
    *ret = text_copy(server.url);
    return 0;
}

int home_server_url(int home, char **ret, struct error *err)
{
    if (!is_announced(home))
        return error_say(err, ESRCH, "no server is running; start one with berth serve");
    return read_url(home, ret, err);
}

int home_claim(int home, struct error *err)
{
    auto_fd int fd = openat(home, "serve.lock", O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    int64_t deadline = deadline_after(CLAIM_TIMEOUT_MS);
    auto_free char *url = NULL;

    if (fd < 0)
        return error_set(err, errno, "open serve.lock");
    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return error_set(err, errno, "lock serve.lock");
        if (deadline_left(deadline) == 0)
            return error_refuse(err, EBUSY, REASON_ALREADY_SERVING,
                                "a server is already serving this home (%s); use it, stop it with "
                                "berth shutdown, or set BERTH_HOME to another folder",
                                home_server_url(home, &url, err) == 0 ? url : "still starting");
        clock_sleep_ms(CLAIM_RETRY_MS);
    }
    return take_fd(&fd);
}

int home_announce(int home, const char *url, struct error *err)
{
    struct announcement server = {url, getpid()};
    struct flock lock = {.l_type = F_WRLCK};

    if (document_write(home, "server.json", announcement_message(&server), SURVIVES_CRASH, err) < 0)
        return error_pass(err);

    auto_fd int fd = openat(home, "serve.lock", O_WRONLY | O_CLOEXEC);
    if (fd < 0 || fcntl(fd, F_OFD_SETLK, &lock) < 0)
        return error_set(err, errno, "lock serve.lock");
    return take_fd(&fd);
}

int home_last_port(int home)
{
    auto_free char *url = NULL;
    struct error ignored;
    int64_t port;

    if (read_url(home, &url, &ignored) < 0)
        return 0;
    const char *colon = strrchr(url, ':');
    return colon && text_to_integer(colon + 1, 1, UINT16_MAX, &port) ? (int)port : 0;
}
