#include "protocol/call.h"

#include "lib/base/log.h"
#include "lib/base/thread.h"
#include "lib/base/unix_socket.h"
#include "protocol/codec/schema.h"

static const struct {
    const char *name;
    unsigned flags;
} calls[CALL_COUNT] = {
    [CALL_UNKNOWN] = {""},
#define CALL(id, name, flags) [CALL_##id] = {name, flags},
#include "protocol/calls.def"
#undef CALL
};

/* The fields that every request has, after its own. */
struct request_head {
    const char *call;
    int64_t version;
    const char *request_id;
};

MESSAGE(request_head);
SCHEMA(request_head, FIELDS(FIELD(call, .fallback_text = "(unnamed)"), FIELD(version, LENIENT),
                            FIELD(request_id, OMIT_EMPTY, .fallback_text = "")));

const char *call_name(enum call_id id)
{
    return calls[id].name;
}

enum call_id call_id_of(const char *name)
{
    for (enum call_id id = CALL_UNKNOWN; id < CALL_COUNT; id++) {
        if (text_equal(calls[id].name, name))
            return id;
    }
    return CALL_UNKNOWN;
}

bool call_has(enum call_id id, enum call_flag flag)
{
    return calls[id].flags & flag;
}

struct rpc rpc_with(struct rpc rpc, struct message extra)
{
    for (size_t i = 0; i < RPC_EXTRA_LIMIT; i++) {
        if (!rpc.extras[i].schema) {
            rpc.extras[i] = extra;
            return rpc;
        }
    }
    abort();
}

static void add_fields(json_t *request, struct message fields)
{
    json_object_update_new(request, message_to_json(fields));
}

static json_t *request_of(struct rpc rpc)
{
    struct request_head head = {call_name(rpc.id), CHANNEL_VERSION, log_request()};
    json_t *request = message_to_json(rpc.request);

    for (size_t i = 0; i < RPC_EXTRA_LIMIT && rpc.extras[i].schema; i++)
        add_fields(request, rpc.extras[i]);
    add_fields(request, request_head_message(&head));
    return request;
}

static int send_tree(int fd, const json_t *tree, struct error *err)
{
    auto_buffer struct buffer text = {0};

    json_append_to(&text, tree);
    return channel_send(fd, FRAME_JSON, buffer_bytes(&text), CHANNEL_EXCHANGE_TIMEOUT_MS, err);
}

int rpc_send(int fd, struct rpc rpc, struct error *err)
{
    auto_json json_t *request = request_of(rpc);

    return send_tree(fd, request, err);
}

int rpc_await(int fd, struct rpc rpc, int timeout_ms, struct error *err)
{
    return channel_await_reply(fd, rpc.arena, rpc.reply, timeout_ms, err);
}

int rpc_call(int fd, struct rpc rpc, int timeout_ms, struct error *err)
{
    return rpc_send(fd, rpc, err) < 0 ? error_pass(err) : rpc_await(fd, rpc, timeout_ms, err);
}

int call_take(int fd, struct call *ret, struct error *err)
{
    auto_buffer struct buffer text = {0};
    auto_call struct call call = {.fd = fd};
    struct request_head head = {0};

    if (channel_receive_text(fd, &text, CHANNEL_EXCHANGE_TIMEOUT_MS, err) < 0 ||
        json_parse(buffer_bytes(&text), &call.request, err) < 0 ||
        call_decode(&call, request_head_target(&head), err) < 0)
        return error_pass(err);
    if (head.version != CHANNEL_VERSION)
        return error_say(
            err, EPROTONOSUPPORT,
            "this process speaks version %d of berth's protocol; upgrade the older side",
            CHANNEL_VERSION);
    log_set_request(head.request_id);
    call.id = call_id_of(head.call);
    call.name = head.call;
    *ret = call;
    call = (struct call){0};
    return 0;
}

struct call call_of_rpc(int fd, struct rpc rpc)
{
    return (struct call){
        .fd = fd, .id = rpc.id, .name = call_name(rpc.id), .request = request_of(rpc)};
}

void call_free(struct call *call)
{
    json_decref(take_pointer(call->request));
    json_decref(take_pointer(call->result));
    arena_free(&call->arena);
}

int call_decode(struct call *call, struct message ret, struct error *err)
{
    return message_from_json(call->request, &call->arena, ret, err);
}

void call_amend(struct call *call, struct message fields)
{
    add_fields(call->request, fields);
}

int call_forward(const struct call *call, int fd, struct message extra, struct error *err)
{
    auto_json json_t *request = json_copy(call->request);

    add_fields(request, extra);
    return send_tree(fd, request, err);
}

void call_set_result(struct call *call, struct message result)
{
    json_decref(call->result);
    call->result = message_to_json(result);
}

int call_reply(struct call *call, struct error *err)
{
    auto_json json_t *reply =
        json_pack("{s:o}", "result", call->result ? json_incref(call->result) : json_object());

    call->replied = true;
    return send_tree(call->fd, reply, err);
}

const struct call_handler *call_find(const struct call_handler *table, const struct call *call)
{
    for (; table->run; table++) {
        if (table->id == call->id)
            return table;
    }
    return NULL;
}

int call_serve(const struct call_handler *handler, void *context, struct call *call)
{
    struct error err;
    int result = handler ? handler->run(context, call, &err)
                         : error_say(&err, ENOSYS,
                                     "the call %s is unknown here; a sandbox started by an older "
                                     "berth learns it on suspend and wake",
                                     call->name);

    if (result >= 0 && !call->replied)
        result = call_reply(call, &err);
    if (result < 0)
        channel_fail(call->fd, &err);
    return result;
}

static void (*serve_call)(struct call *call);

static void *serve_connection(void *argument)
{
    auto_fd int fd = (int)(intptr_t)argument;
    auto_call struct call call = {0};
    struct error err;

    if (call_take(fd, &call, &err) < 0)
        channel_fail(fd, &err);
    else
        serve_call(&call);
    return NULL;
}

void call_serve_forever(int listener, void (*serve)(struct call *call))
{
    serve_call = serve;
    for (;;) {
        int fd = unix_accept(listener, FOREVER);
        if (fd < 0)
            clock_sleep_ms(100); /* out of descriptors, until some call ends */
        else if (thread_start(serve_connection, (void *)(intptr_t)fd, NULL) < 0)
            close_fd(&fd);
    }
}
