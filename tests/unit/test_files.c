/* The keeper's file calls against the agent's operations, and against a guest that lies. Both run
 * in this process, where the sanitizers see them; tests/e2e/test_files.py covers the behaviour. */

#include <signal.h>
#include <sys/resource.h>

#include "guest/file_entry.h"
#include "guest/files.h"
#include "keeper/worker/files.h"
#include "lib/base/thread.h"
#include "lib/base/unix_socket.h"
#include "lib/tar/tar.h"
#include "protocol/guest_calls/file.h"
#include "protocol/link/fields.h"
#include "protocol/link/file_ops.h"
#include "unit.h"

#define PATIENCE_MS 30000

static struct {
    struct link *host, *guest;
    pthread_t guest_thread, keeper_thread;
    int caller, callee;
    char folder[32];
    struct arena arena;
} rig;

static void *run_guest(void *unused)
{
    (void)link_serve(rig.guest, -1);
    return NULL;
}

static void *run_keeper(void *unused)
{
    auto_call struct call call = {0};
    struct error err;

    if (call_take(rig.callee, &call, &err) == 0)
        (void)call_serve(call_find(file_calls, &call), rig.host, &call);
    close_fd(&rig.callee);
    return NULL;
}

static void hang_up(void)
{
    if (rig.caller < 0)
        return;
    close_fd(&rig.caller);
    pthread_join(rig.keeper_thread, NULL);
}

/* The state is the guest's tables of handlers. */
static int set_up(void **state)
{
    struct error err;
    int ends[2];

    rig.host = link_new_host();
    rig.guest = link_new_guest(*state);
    rig.caller = -1;
    text_set(rig.folder, sizeof(rig.folder), "/tmp/berth-files-XXXXXX");
    if (!mkdtemp(rig.folder) || chdir(rig.folder) < 0 || unix_pair(ends, &err) < 0)
        return -1;
    link_attach(rig.guest, ends[1]);
    if (thread_start(run_guest, NULL, &rig.guest_thread) < 0)
        return -1;
    return link_connect(rig.host, ends[0], PATIENCE_MS, &err);
}

static int tear_down(void **state)
{
    struct error err;

    hang_up();
    link_free(rig.host);
    pthread_join(rig.guest_thread, NULL);
    link_free(rig.guest);
    arena_free(&rig.arena);
    return tree_remove(AT_FDCWD, rig.folder, &err);
}

static void begin_call(enum call_id call, const char *name)
{
    auto_free char *user = text_format("%u:%u", geteuid(), getegid());
    auto_free char *path = text_format("%s/%s", rig.folder, name);
    struct file_arguments arguments = {path,
                                       user,
                                       .depth = some_integer(9),
                                       .parents = true,
                                       .recursive = true,
                                       .length = {call == CALL_FILE_READ, 100}};
    struct error err;
    int ends[2];

    hang_up();
    assert_int_equal(unix_pair(ends, &err), 0);
    rig.caller = ends[0];
    rig.callee = ends[1];
    assert_int_equal(thread_start(run_keeper, NULL, &rig.keeper_thread), 0);
    assert_int_equal(
        rpc_send(rig.caller, (struct rpc){call, file_arguments_message(&arguments)}, &err), 0);
}

static int ask(enum call_id call, const char *name, struct file_listing *ret)
{
    struct error err;

    begin_call(call, name);
    return channel_await_reply(rig.caller, &rig.arena, file_listing_target(ret), PATIENCE_MS, &err);
}

static void upload(enum call_id call, const char *name, struct bytes data)
{
    struct error err;

    assert_int_equal(ask(call, name, NULL), 0);
    assert_int_equal(channel_send(rig.caller, FRAME_DATA, data, PATIENCE_MS, &err), 0);
    assert_int_equal(channel_send(rig.caller, FRAME_END, bytes_of(NULL, 0), PATIENCE_MS, &err), 0);
    assert_int_equal(channel_await_reply(rig.caller, NULL, NO_MESSAGE, PATIENCE_MS, &err), 0);
}

/* The type of the frame after the data. */
static int download(enum call_id call, const char *name, struct buffer *into)
{
    auto_buffer struct buffer frame = {0};
    struct error err;
    int type;

    assert_int_equal(ask(call, name, NULL), 0);
    while ((type = channel_receive(rig.caller, &frame, PATIENCE_MS, &err)) == FRAME_DATA)
        buffer_append(into, buffer_bytes(&frame));
    return type;
}

static void a_tree_survives_packing_and_unpacking(void **state)
{
    auto_free char *content = text_format("%*s", 300000, "end");
    auto_buffer struct buffer archive = {0};
    auto_buffer struct buffer copied = {0};
    struct file_listing listing = {0};
    struct stat status;
    struct error err;

    upload(CALL_FILE_WRITE, "tree/sub/file", bytes_of_text("old"));
    upload(CALL_FILE_WRITE, "tree/sub/file", bytes_of_text(content));
    assert_int_equal(link("tree/sub/file", "tree/hard"), 0);
    assert_int_equal(symlink("sub/file", "tree/soft"), 0);
    assert_int_equal(download(CALL_FILE_PACK, "tree", &archive), FRAME_END);
    for (int again = 0; again < 2; again++)
        upload(CALL_FILE_UNPACK, "copy", buffer_bytes(&archive));

    assert_int_equal(file_read(AT_FDCWD, "copy/tree/soft", MIB, &copied, &err), 0);
    assert_string_equal(buffer_text(&copied), content);
    assert_int_equal(stat("copy/tree/hard", &status), 0);
    assert_int_equal(status.st_nlink, 2);
    assert_int_equal(ask(CALL_FILE_LIST, "copy", &listing), 0);
    assert_int_equal(listing.entries.count, 5);
    assert_int_equal(ask(CALL_FILE_REMOVE, "copy", NULL), 0);
    assert_int_equal(ask(CALL_FILE_STAT, "copy", NULL), -ENOENT);
}

static int sync_count;

static int count_sync(struct stream *stream, struct bytes request, struct error *err)
{
    sync_count++;
    return stream_reply(stream, bytes_of(NULL, 0), err);
}

static void add_entry(struct buffer *archive, enum tar_type type, const char *path,
                      const char *text)
{
    struct tar_entry entry = {type, path, type == TAR_FILE ? "" : text, 0755,
                              .size = type == TAR_FILE ? (int64_t)strlen(text) : 0};

    tar_append_header(archive, &entry);
    buffer_append(archive, bytes_of(text, entry.size));
    while (archive->len % TAR_BLOCK)
        buffer_append_integer(archive, 1, 0);
}

static void assert_holds(const char *path, const char *text)
{
    auto_buffer struct buffer content = {0};
    struct error err;

    assert_int_equal(file_read(AT_FDCWD, path, KIB, &content, &err), 0);
    assert_string_equal(buffer_text(&content), text);
}

static void an_archive_keeps_its_order_and_takes_one_sync(void **state)
{
    auto_buffer struct buffer archive = {0};
    struct stat status;

    add_entry(&archive, TAR_FILE, "one/twice", "first");
    add_entry(&archive, TAR_HARD_LINK, "one/early", "one/twice");
    add_entry(&archive, TAR_FILE, "one/twice", "second");
    add_entry(&archive, TAR_FILE, "two/replaced", "by a link");
    add_entry(&archive, TAR_SYMLINK, "two/replaced", "../one/twice");
    add_entry(&archive, TAR_SYMLINK, "way", "one");
    add_entry(&archive, TAR_FILE, "way/a", "in one");
    add_entry(&archive, TAR_SYMLINK, "way", "two");
    add_entry(&archive, TAR_FILE, "way/b", "in two");
    for (int i = 0; i < 2100; i++) {
        auto_free char *path = text_format("many/%d/%d", i / 700, i);
        add_entry(&archive, TAR_FILE, path, path);
    }
    buffer_append(&archive, bytes_of((uint8_t[2 *TAR_BLOCK]){0}, 2 * (size_t)TAR_BLOCK));

    sync_count = 0;
    upload(CALL_FILE_WRITE, "alone", bytes_of_text("the agent syncs this by itself"));
    assert_int_equal(sync_count, 0);
    upload(CALL_FILE_UNPACK, ".", buffer_bytes(&archive));
    assert_int_equal(sync_count, 1);
    assert_holds("one/early", "first");
    assert_holds("two/replaced", "second");
    assert_true(lstat("two/replaced", &status) == 0 && S_ISLNK(status.st_mode));
    assert_holds("one/a", "in one");
    assert_holds("two/b", "in two");
    assert_holds("many/2/2099", "many/2/2099");
}

static int lie_about_path(struct stream *stream, struct bytes request, struct error *err)
{
    auto_buffer struct buffer reply = {0};

    file_entry_add(&reply, "not absolute", &(struct stat){0}, NULL, false);
    return stream_reply(stream, buffer_bytes(&reply), err);
}

/* One entry, then more of the same, or data, for ever. */
static int never_stop(struct stream *stream, struct bytes request, struct error *err)
{
    enum message_type type =
        fields_integer(request, FILE_LENGTH, 0) ? MESSAGE_DATA : MESSAGE_FIELDS;
    auto_buffer struct buffer reply = {0};

    file_entry_add(&reply, "/file", &(struct stat){0}, NULL, false);
    int result = stream_send(stream, MESSAGE_FIELDS, buffer_bytes(&reply), FOREVER, err);
    while (result == 0)
        result = stream_send(stream, type, buffer_bytes(&reply), FOREVER, err);
    return result;
}

static int never_answer(struct stream *stream, struct bytes request, struct error *err)
{
    auto_buffer struct buffer message = {0};

    return stream_receive(stream, &message, FOREVER, err);
}

static void lies_are_errors(void **state)
{
    auto_buffer struct buffer data = {0};

    assert_int_equal(ask(CALL_FILE_STAT, "file", NULL), -EPROTO);
    assert_int_equal(ask(CALL_FILE_LIST, "file", NULL), -EPROTO);
    assert_int_equal(download(CALL_FILE_READ, "file", &data), FRAME_JSON);
    assert_true(data.len <= 100);

    /* Returns only if the keeper notices that its caller has left. */
    begin_call(CALL_FILE_MKDIR, "folder");
    hang_up();
}

int main(void)
{
    static const struct link_handler lying_handlers[] = {{LINK_FILE_STAT, lie_about_path},
                                                         {LINK_FILE_LIST, never_stop},
                                                         {LINK_FILE_READ, never_stop},
                                                         {LINK_FILE_MKDIR, never_answer},
                                                         {0}};
    static const struct link_handler sync_handlers[] = {{LINK_SYNC, count_sync}, {0}};
    const struct link_handler *honest[] = {file_handlers, sync_handlers, NULL};
    const struct link_handler *lying[] = {lying_handlers, NULL};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate_setup_teardown(a_tree_survives_packing_and_unpacking, set_up,
                                                 tear_down, honest),
        cmocka_unit_test_prestate_setup_teardown(an_archive_keeps_its_order_and_takes_one_sync,
                                                 set_up, tear_down, honest),
        cmocka_unit_test_prestate_setup_teardown(lies_are_errors, set_up, tear_down, lying),
    };

    struct rlimit files;

    /* As the agent does, for the files of a batch. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    (void)signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
