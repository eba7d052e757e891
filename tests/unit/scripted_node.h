/* The node's side of its protocol, with no VMs, for faults that a real node does not make on cue.
 * tests/e2e/test_lifecycle.py has control on a real one. */
#pragma once

#include <poll.h>
#include <sys/socket.h>

#include "lib/base/thread.h"
#include "lib/base/unix_socket.h"
#include "protocol/call.h"
#include "protocol/codec/json.h"

#define ANY_DIGEST "0000000000000000000000000000000000000000000000000000000000000000"

static struct scripted_node {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    int listener;
    int watcher;
    json_t *sandboxes; /* {ID: STATUS} */
    json_t *requests;  /* all so far */
    json_t *stalled;   /* the connections of calls that get no answer */
    int64_t revision;
    /* The next such call is answered with this error, hung up on ("disconnected") or "stalled". */
    const char *faulty_call;
    const char *fault;
} node;

static void node_set_status(const char *id, const char *state, const char *reason)
{
    scoped_lock(&node.lock);
    json_t *status = json_pack("{s:s, s:s, s:s, s:I, s:s}", "sandbox", id, "state", state, "reason",
                               reason, "revision", (json_int_t)++node.revision, "vmm", "scripted");
    auto_buffer struct buffer text = {0};
    struct error ignored;

    json_object_set_new(node.sandboxes, id, status);
    json_append_to(&text, status);
    if (node.watcher >= 0)
        (void)channel_send(node.watcher, FRAME_JSON, buffer_bytes(&text), FOREVER, &ignored);
}

static int node_change_state(const char *name, struct call *call, struct error *err)
{
    const char *id = json_get_text(call->request, "sandbox", "");
    const char *from = json_get_text(json_object_get(node.sandboxes, id), "state", NULL);
    const char *to = text_equal(name, "sandbox.pause")     ? "paused"
                     : text_equal(name, "sandbox.suspend") ? "suspended"
                     : text_equal(name, "sandbox.stop")    ? "stopped"
                                                           : "running";

    if (text_equal(name, "sandbox.delete")) {
        json_object_del(node.sandboxes, id);
        return 0;
    }
    if (!from && !text_equal(name, "sandbox.create"))
        return error_refuse(err, ENOENT, "sandbox_not_found", "no such sandbox");
    if (text_equal(to, "paused") && !text_equal(from, "running"))
        return error_refuse(err, EBUSY, "wrong_state", "not running");
    node_set_status(id, to, "");
    call->result = json_deep_copy(json_object_get(node.sandboxes, id));
    return 0;
}

static int node_answer(void *context, struct call *call, struct error *err)
{
    const char *name = json_get_text(call->request, "call", "");
    const char *reference = json_get_text(call->request, "reference", "base");
    const char *id;
    json_t *status;

    if (text_equal(name, node.faulty_call)) {
        node.faulty_call = NULL;
        call->replied = text_equal(node.fault, "disconnected") || text_equal(node.fault, "stalled");
        if (text_equal(node.fault, "stalled"))
            json_array_append_new(node.stalled, json_integer(dup(call->fd)));
        return call->replied ? 0 : error_refuse(err, ENOENT, node.fault, "as scripted");
    }
    if (text_starts_with(name, "sandbox."))
        return node_change_state(name, call, err);
    if (!text_equal(reference, "base"))
        return error_refuse(err, ENOENT,
                            text_starts_with(reference, "base:") ? "template_release_not_found"
                                                                 : "template_not_found",
                            "no such template");
    call->result = json_pack("{s:s, s:s, s:s, s:[]}", "name", "base", "digest",
                             "sha256:" ANY_DIGEST, "image", ANY_DIGEST, "sandboxes");
    if (text_equal(name, "node.watch")) {
        close_fd(&node.watcher);
        node.watcher = dup(call->fd);
        json_object_foreach (node.sandboxes, id, status)
            json_array_append(json_object_get(call->result, "sandboxes"), status);
    }
    return 0;
}

static void *node_serve(void *unused)
{
    struct error ignored;

    while (!(io_wait(node.listener, POLLIN, FOREVER) & POLLHUP)) {
        auto_fd int fd = unix_accept(node.listener, 0);
        auto_call struct call call = {0};

        if (fd < 0 || call_take(fd, &call, &ignored) < 0)
            continue;
        scoped_lock(&node.lock);
        json_array_append(node.requests, call.request);
        call_serve(&(struct call_handler){CALL_UNKNOWN, node_answer}, NULL, &call);
        pthread_cond_broadcast(&node.changed);
    }
    return NULL;
}

static void node_reset(void)
{
    json_decref(node.sandboxes);
    json_decref(node.requests);
    json_decref(node.stalled);
    node = (struct scripted_node){PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
                                  .listener = -1,
                                  .watcher = -1,
                                  .sandboxes = json_object(),
                                  .requests = json_array(),
                                  .stalled = json_array()};
    condition_init(&node.changed);
}

static bool node_start(int dir)
{
    struct error ignored;

    node.listener = unix_listen(dir, "node.sock", &ignored);
    return node.listener >= 0 && thread_start(node_serve, NULL, &node.thread) == 0;
}

/* Keeps its sandboxes. */
static void node_stop(void)
{
    (void)shutdown(node.listener, SHUT_RDWR);
    pthread_join(node.thread, NULL);
    close_fd(&node.listener);
    close_fd(&node.watcher);
    for (size_t i = 0; i < json_array_size(node.stalled); i++)
        (void)close((int)json_integer_value(json_array_get(node.stalled, i)));
    json_array_clear(node.stalled);
}

static void node_script(const char *call, const char *fault)
{
    scoped_lock(&node.lock);

    node.faulty_call = call;
    node.fault = fault;
}

/* How many such calls it has had, with this argument if one is named. */
static int node_count(const char *call, const char *argument)
{
    scoped_lock(&node.lock);
    int count = 0;

    for (size_t i = 0; i < json_array_size(node.requests); i++) {
        const json_t *request = json_array_get(node.requests, i);

        count += text_equal(json_get_text(request, "call", ""), call) &&
                 (!argument || json_object_get(request, argument));
    }
    return count;
}

static bool node_await(const char *call, int count)
{
    scoped_lock(&node.lock);
    int64_t deadline = deadline_after(30000);

    while (node_count(call, NULL) < count) {
        if (!condition_wait(&node.changed, &node.lock, deadline))
            return false;
    }
    return true;
}
