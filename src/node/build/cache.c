#include "node/build/cache.h"

#include <poll.h>
#include <stdio.h>
#include <sys/queue.h>

#include "lib/base/share.h"
#include "node/admin/collect.h"
#include "node/folders.h"
#include "node/handlers.h"
#include "node/remote/remote_catalog.h"
#include "protocol/images/cache_calls.h"

#define PIECE_SIZE (256 * KIB)
#define JOB_LIMIT 16
#define FRAME_TIMEOUT_MS (15 * 60 * 1000)
/* How long an entry is safe from eviction, since a client sends layers before their job begins. */
#define GRACE_S 600

struct job {
    time_t began_s;
    const char *project;
    TAILQ_ENTRY(job) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, job) jobs = TAILQ_HEAD_INITIALIZER(jobs);
static int job_count;

int cache_path(const char *project, const char *kind, const char *digest, char **ret,
               struct error *err)
{
    if (catalog_check_name("project", project, err) < 0)
        return error_pass(err);
    if (!digest_is_valid(digest))
        return error_refuse(err, EINVAL, REASON_BAD_VALUE,
                            "digest must be 64 lower-case hex digits");
    *ret = text_format(CACHE_FOLDER "/%s/%s-%s", project, kind, digest);
    return 0;
}

bool cache_touch(const struct node *node, const char *path)
{
    scoped_lock(&lock);
    return utimensat(node->dir, path, NULL, 0) == 0;
}

int cache_adopt(const struct node *node, int dir, const char *name, const char *path,
                struct error *err)
{
    const char *slash = strrchr(path, '/');
    auto_free char *folder_path = bytes_to_text(bytes_of(path, slash - path));
    auto_fd int folder = folder_make(node->dir, folder_path, 0700, err);

    if (folder < 0 || file_sync(dir, name, err) < 0)
        return error_pass(err);
    return renameat(dir, name, folder, slash + 1) < 0 ? error_set(err, errno, "keep %s", path) : 0;
}

int cache_receive(const struct node *node, int connection, int file, char digest[DIGEST_SIZE],
                  struct error *err)
{
    struct digester *digester = digester_new();
    auto_buffer struct buffer frame = {0};
    int64_t room = node->config->max_image_mib * MIB;
    int more = 0, result = 0;

    while (result == 0 &&
           (more = channel_download(connection, &frame, FRAME_TIMEOUT_MS, err)) > 0) {
        if (digest)
            digester_add(digester, buffer_bytes(&frame));
        if ((room -= (int64_t)frame.len) < 0)
            result = error_refuse(err, EFBIG, REASON_BAD_IMAGE,
                                  "a layer is over this server's max-image of %lld MiB",
                                  (long long)node->config->max_image_mib);
        else if ((result = io_write_all(file, buffer_bytes(&frame), FOREVER)) < 0)
            result = error_set(err, result, "store a layer");
    }
    digester_end(digester, digest);
    return result < 0 || more < 0 ? error_pass(err) : 0;
}

static int receive_layer(const struct node *node, const struct cache_request *request,
                         struct call *call, int dir, struct error *err)
{
    const char *wanted = request->layer;
    auto_fd int file = openat(dir, "layer", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    auto_free char *path = NULL;
    struct stored_layer stored = {0};
    char *digest = stored.layer.hex;

    if (file < 0)
        return error_set(err, errno, "store a layer");
    if ((wanted && cache_path(request->project, CACHED_LAYER, wanted, &path, err) < 0) ||
        call_reply(call, err) < 0 || cache_receive(node, call->fd, file, digest, err) < 0 ||
        (!wanted && cache_path(request->project, CACHED_LAYER, digest, &path, err) < 0))
        return error_pass(err);
    if (wanted && !text_equal(digest, wanted))
        return error_refuse(err, EINVAL, REASON_BAD_IMAGE,
                            "the layer sha256:%s arrived with the digest sha256:%s; it is damaged "
                            "at its source",
                            wanted, digest);
    return cache_adopt(node, dir, "layer", path, err) < 0
               ? error_pass(err)
               : channel_send_reply(call->fd, stored_layer_message(&stored), err);
}

static int find(void *node, struct call *call, struct error *err)
{
    struct cache_request request = {0};
    auto_free char *path = NULL;

    if (call_decode(call, cache_request_target(&request), err) < 0 ||
        cache_path(request.project, request.step ? CACHED_STEP : CACHED_LAYER,
                   request.step ? request.step : request.layer, &path, err) < 0)
        return error_pass(err);
    call_set_result(call,
                    cache_presence_message(&(struct cache_presence){cache_touch(node, path)}));
    return 0;
}

static int get_layer(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    auto_free uint8_t *piece = alloc_zeroed(PIECE_SIZE);
    auto_free char *path = NULL;
    struct cache_request request = {0};
    ssize_t got;

    if (call_decode(call, cache_request_target(&request), err) < 0 ||
        cache_path(request.project, CACHED_LAYER, request.layer, &path, err) < 0)
        return error_pass(err);

    auto_fd int file = openat(node->dir, path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return errno == ENOENT ? error_refuse(err, EINVAL, REASON_BUILD_FAILED,
                                              "the files have left the build cache; build again")
                               : error_set(err, errno, "open a layer");
    if (call_reply(call, err) < 0)
        return error_pass(err);
    do {
        if ((got = read(file, piece, PIECE_SIZE)) < 0)
            return error_set(err, errno, "read a layer");
        if (channel_send(call->fd, got ? FRAME_DATA : FRAME_END, bytes_of(piece, got),
                         FRAME_TIMEOUT_MS, err) < 0)
            return error_pass(err);
    } while (got);
    return 0;
}

struct item {
    char *path;
    time_t used_s;
    int64_t bytes;
};

static int newest_first(const void *one, const void *other)
{
    time_t a = ((const struct item *)one)->used_s, b = ((const struct item *)other)->used_s;

    return (a < b) - (a > b);
}

static void list_items(const struct node *node, struct buffer *items)
{
    auto_dir DIR *projects = folder_list(node->dir, CACHE_FOLDER);
    struct stat status;

    for (const char *project; (project = folder_next(projects));) {
        auto_dir DIR *listing = folder_list(dirfd(projects), project);

        for (const char *name; (name = folder_next(listing));) {
            if (fstatat(dirfd(listing), name, &status, 0) < 0)
                continue;
            struct item item = {text_format(CACHE_FOLDER "/%s/%s", project, name), status.st_mtime,
                                status.st_blocks * 512};
            buffer_append(items, bytes_of(&item, sizeof(item)));
        }
    }
}

struct trimmed {
    int64_t freed, kept; /* bytes */
};

static struct trimmed trim(const struct node *node, int64_t room, int grace_s)
{
    auto_buffer struct buffer list = {0};
    struct trimmed trimmed = {0};

    scoped_lock(&lock);
    time_t spared_s =
        (TAILQ_EMPTY(&jobs) ? time(NULL) + 1 : TAILQ_FIRST(&jobs)->began_s - 1) - grace_s;
    list_items(node, &list);

    struct item *items = (struct item *)list.ptr;
    size_t count = list.len / sizeof(*items);
    if (count)
        qsort(items, count, sizeof(*items), newest_first);
    for (size_t i = 0; i < count; i++) {
        if ((room -= items[i].bytes) < 0 && items[i].used_s < spared_s &&
            unlinkat(node->dir, items[i].path, 0) == 0)
            trimmed.freed += items[i].bytes;
        else
            trimmed.kept += items[i].bytes;
        free(items[i].path);
    }
    return trimmed;
}

static int put_layer(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    auto_work_folder struct work_folder folder = {0};
    struct cache_request request = {0};

    if (call_decode(call, cache_request_target(&request), err) < 0)
        return error_pass(err);
    if (trim(node, node->config->cache_mib * MIB, GRACE_S).kept >
        (node->config->cache_mib + node->config->max_image_mib) * MIB)
        return error_refuse(err, EAGAIN, REASON_NO_CAPACITY,
                            "recent layers fill the cache; try again later, or raise cache");
    if (work_folder_make(node, &folder, err) < 0)
        return error_pass(err);
    return receive_layer(node, &request, call, folder.dir, err);
}

static int clear(void *node, struct call *call, struct error *err)
{
    call_set_result(call, cache_cleared_message(&(struct cache_cleared){trim(node, 0, 0).freed}));
    return 0;
}

static int jobs_of(const char *project)
{
    const struct job *job;
    int count = 0;

    TAILQ_FOREACH (job, &jobs, link)
        count += text_equal(job->project, project);
    return count;
}

/* A later project of the same name must get neither this one's cache nor its authority. */
static int forget_project(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    struct cache_owner request = {0};

    if (call_decode(call, cache_owner_target(&request), err) < 0)
        return error_pass(err);

    const char *project = request.project;
    auto_free char *folder = text_format(CACHE_FOLDER "/%s", project);
    scoped_lock(&lock);
    if (jobs_of(project))
        return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                            "the project has an import or a build in progress; wait for it");
    return tree_remove(node->dir, folder, err) < 0 ? error_pass(err)
                                                   : remote_forget_authority(node, project, err);
}

static bool add_job(struct job *job)
{
    scoped_lock(&lock);
    if (!share_admits(jobs_of(job->project), job_count, JOB_LIMIT))
        return false;
    job_count++;
    TAILQ_INSERT_TAIL(&jobs, job, link);
    return true;
}

static void remove_job(struct job *job)
{
    scoped_lock(&lock);
    job_count--;
    TAILQ_REMOVE(&jobs, job, link);
}

/* Until the caller hangs up, nothing that its job uses is evicted or collected. */
static int hold(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    struct cache_owner request = {0};

    if (call_decode(call, cache_owner_target(&request), err) < 0)
        return error_pass(err);

    struct job job = {time(NULL), request.project};
    if (!add_job(&job))
        return error_refuse(
            err, EAGAIN, REASON_TOO_MANY,
            "the project has its share of the %d imports and builds that run at once; try again",
            JOB_LIMIT);
    int result = call_reply(call, err);
    if (result >= 0)
        (void)io_wait(call->fd, POLLIN, FOREVER);
    remove_job(&job);
    (void)trim(node, node->config->cache_mib * MIB, GRACE_S);
    collect_now(node);
    return result;
}

const struct call_handler cache_calls[] = {
    {CALL_CACHE_HOLD, hold},
    {CALL_CACHE_FIND, find},
    {CALL_CACHE_PUT, put_layer},
    {CALL_CACHE_GET, get_layer},
    {CALL_CACHE_CLEAR, clear},
    {CALL_PROJECT_FORGET, forget_project},
    {0},
};
