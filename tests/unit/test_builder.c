/* Builds against a fake control and node. The expected step keys are those of the first release:
 * if one changes, every user's build cache is lost. */
#include "unit.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "protocol/codec/json.h"
#include "server/builder/build.h"
#include "server/control/resources/access.h"

#define REPEAT_8(text) text text text text text text text text
#define REPEAT_64(text) REPEAT_8(REPEAT_8(text))
#define BASE_IMAGE REPEAT_64("1")
#define NEW_IMAGE REPEAT_64("2")
#define PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static const char base[] =
    "{\"name\":\"base\",\"tag\":\"latest\",\"aliases\":[\"seed\"],\"image\":\"" BASE_IMAGE "\","
    "\"env\":{\"LANG\":\"C.UTF-8\"},\"user\":\"root\",\"resources\":{\"vcpus\":2},"
    "\"start\":{\"argv\":[\"serve\"],\"timeout_ms\":5000,\"ready\":[\"probe\"]}}";

static struct error err;
static bool has_cache;
/* What the node was asked: the start of each step's key, and the template that was added. */
static struct buffer keys, added;

static json_t *answer(const struct call *call)
{
    json_t *template = json_object_get(call->request, "template");

    if (call->id == (has_cache ? CALL_CACHE_FIND : CALL_BUILD_VM_KEEP))
        buffer_printf(&keys, "%s%.8s", keys.len ? " " : "",
                      json_get_text(call->request, "step", ""));
    switch (call->id) {
    case CALL_CACHE_FIND:
        return json_pack("{sb}", "found", has_cache);
    case CALL_BUILD_VM_OPEN:
        return json_pack("{ss}", "bench", "01a2ce5a-6670-79d8-bf1a-ee84971bf54c");
    case CALL_BUILD_VM_EXPORT:
    case CALL_TEMPLATE_PACK:
        return json_pack("{ss}", "image", NEW_IMAGE);
    case CALL_TEMPLATE_ADD:
        json_append_with(&added, template, JSON_COMPACT | JSON_SORT_KEYS);
        return json_incref(template);
    default:
        return json_object();
    }
}

static void send_text(int fd, enum frame_type type, struct bytes payload)
{
    struct error ignored;

    (void)channel_send(fd, type, payload, FOREVER, &ignored);
}

static void *serve(void *descriptor)
{
    auto_fd int fd = (int)(intptr_t)descriptor;
    auto_buffer struct buffer data = {0};
    auto_call struct call call = {0};
    struct error ignored;

    if (call_take(fd, &call, &ignored) < 0)
        return NULL;
    call.result = answer(&call);
    (void)call_reply(&call, &ignored);
    if (call.id == CALL_FILE_UNPACK) {
        while (channel_download(fd, &data, FOREVER, &ignored) > 0)
            continue;
        (void)channel_send_reply(fd, NO_MESSAGE, &ignored);
    } else if (call.id == CALL_FILE_EXPORT) {
        tar_append_header(&data, &(struct tar_entry){TAR_FILE, "out", "", 0644});
        tar_append_end(&data);
        send_text(fd, FRAME_DATA, buffer_bytes(&data));
        send_text(fd, FRAME_END, bytes_of(NULL, 0));
    } else if (call.id == CALL_PROCESS_READ) {
        send_text(fd, FRAME_JSON, bytes_of_text("{\"event\":\"exit\",\"exit\":{\"code\":0}}"));
        send_text(fd, FRAME_END, bytes_of(NULL, 0));
    }
    return NULL;
}

/* These take the place of control's functions. */

int control_send_for_template(struct control *control, const struct caller *caller, struct rpc rpc,
                              struct error *failure)
{
    pthread_t thread;
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends), 0);
    assert_int_equal(pthread_create(&thread, NULL, serve, (void *)(intptr_t)ends[1]), 0);
    assert_int_equal(pthread_detach(thread), 0);
    assert_int_equal(rpc_send(ends[0], rpc, failure), 0);
    return ends[0];
}

int control_find_template(struct control *control, const struct caller *caller,
                          const char *reference, struct arena *arena, struct template *ret,
                          struct error *failure)
{
    return template_decode(bytes_of_text(base), arena, ret, failure);
}

int control_secrets_for_build(struct control *control, const struct caller *caller,
                              struct text_list names, struct rule_list *rules, struct arena *arena,
                              struct sealed_secret_list *ret, struct error *failure)
{
    return 0;
}

int control_check_template_change(const struct caller *caller, const char *name,
                                  struct error *failure)
{
    return 0;
}

int control_check_room_for_template(struct control *control, const struct caller *caller,
                                    struct error *failure)
{
    return 0;
}

int control_check_credential(struct control *control, struct credential *credential,
                             struct error *failure)
{
    return 0;
}

void control_measure_templates(struct control *control, const char *project)
{
}

static int ignore_news(void *context, enum job_news news, struct bytes text, struct error *failure)
{
    return 0;
}

static int make_context(void)
{
    static const char *const files[] = {"a.txt", "app.tar.gz", "src/b.c", "src/b.md"};
    auto_buffer struct buffer archive = {0};
    int fd = memfd_create("context", MFD_CLOEXEC);

    tar_append_header(&archive, &(struct tar_entry){TAR_FOLDER, "src", "", 0755});
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        tar_append_header(&archive, &(struct tar_entry){TAR_FILE, files[i], "", 0644, .size = 1});
        buffer_append(&archive, bytes_of(files[i], 1));
        tar_append_padding(&archive, 1);
    }
    tar_append_end(&archive);
    assert_int_equal(io_write_all(fd, buffer_bytes(&archive), FOREVER), 0);
    return fd;
}

static int build(const char *dockerfile)
{
    static const struct config config = {.cpus = 1, .disk_mib = 8192};
    auto_fd int files = make_context();
    auto_context struct context context = {0};
    auto_arena struct arena arena = {0};
    struct template made = {0};
    struct job job = {
        .caller = &(struct caller){"p"}, .config = &config, .report = ignore_news, .name = "new:1"};
    struct build_request request = {&context, bytes_of_text(dockerfile),
                                    .arguments = {&(struct text_pair){"GIVEN", "g"}, 1},
                                    .secrets = TEXT_LIST("KEY")};

    buffer_free(&keys);
    buffer_free(&added);
    assert_int_equal(context_open(files, &context, &err), 0);
    return build_template(&job, &request, &arena, &made, &err);
}

static void assert_builds(const char *dockerfile, const char *step_keys, const char *template)
{
    for (int pass = 0; pass < 2; pass++) {
        has_cache = pass;
        if (build(dockerfile) < 0)
            fail_msg("%s", err.text);
        assert_string_equal(buffer_text(&keys), step_keys);
        assert_string_equal(buffer_text(&added), template);
    }
}

static void settings_alone_need_no_step(void **state)
{
    assert_builds("ARG A=1 B\nFROM base\nARG A B GIVEN=no\nENV X=$A$B$GIVEN LANG=C\nENV Y y  z\n"
                  "USER \"\"\nLABEL berth.memory=512 berth.ready=\nCMD x",
                  "",
                  "{\"env\":{\"LANG\":\"C\",\"PATH\":\"" PATH
                  "\",\"X\":\"1g\",\"Y\":\"y  z\"},\"image\":\"" BASE_IMAGE
                  "\",\"name\":\"new\",\"resources\":{\"memory_mib\":512,\"vcpus\":2},\"start\":{"
                  "\"argv\":[\"serve\"],\"timeout_ms\":5000},\"tag\":\"1\",\"user\":\"\"}");
}

static void commands_keep_their_keys(void **state)
{
    assert_builds("FROM base\nARG GIVEN\nRUN echo \xc3\xa9 \"a\"/\nUSER app\nWORKDIR srv\n"
                  "SHELL [\"bash\", \"-c\"]\nRUN [\"a\", \"b\"]\nRUN []\nRUN <<E\n#!/bin/sh\nx\nE\n"
                  "RUN <<E\nx\nE\nRUN cat <<A <<B\na\nA\nb\nB\n"
                  "LABEL berth.start='[\"go\"]' berth.ready-timeout=7",
                  "1fd7a763 c6b2d6ad 8ff26edf 609d2882 b5d220ba a706c5ac 55bba620",
                  "{\"env\":{\"LANG\":\"C.UTF-8\",\"PATH\":\"" PATH "\"},\"image\":\"" NEW_IMAGE
                  "\",\"name\":\"new\",\"resources\":{\"vcpus\":2},\"start\":{\"argv\":[\"go\"],"
                  "\"timeout_ms\":7000},\"tag\":\"1\",\"under\":\"" BASE_IMAGE
                  "\",\"user\":\"app\",\"workdir\":\"/srv\"}");
}

static void copies_keep_their_keys(void **state)
{
    assert_builds("FROM scratch\nWORKDIR /w\nCOPY a.txt .\n"
                  "COPY --chown=1 --chmod=600 --exclude=*.md --exclude=x src /s\n"
                  "COPY --parents [\"src/*\", \"a.txt\", \"p\"]\nADD app.tar.gz a.txt /opt/\n"
                  "COPY <<A <<'B' t/\n$PATH\nA\n$PATH\nB",
                  "3dd1617b 3b1da645 d603a37a 11a49b9a 23726f77 f7214954",
                  "{\"env\":{\"PATH\":\"" PATH "\"},\"image\":\"" NEW_IMAGE
                  "\",\"name\":\"new\",\"tag\":\"1\",\"workdir\":\"/w\"}");
}

static void stages_and_mounts_keep_their_keys(void **state)
{
    assert_builds(
        "FROM base AS one\nARG A=1\nLABEL berth.start=\nRUN a\nFROM one\n"
        "COPY --from=one /out /in\nCOPY --from=other /out /\n"
        "RUN --mount=type=cache,dst=/c,uid=5,dst=/d --mount=type=tmpfs,target=t "
        "--mount=src=src,target=/b,ro --mount=from=0,target=/f,mode=700 b\n"
        "RUN --mount=type=secret,id=KEY --mount=type=secret,id=KEY,env=V "
        "--mount=type=secret,id=NONE --mount=type=secret,target=/x/KEY,env=A c",
        "df0062e8 b9d00fb8 df13452f fafa5cd9 c6c8e60c",
        "{\"env\":{\"LANG\":\"C.UTF-8\",\"PATH\":\"" PATH "\"},\"image\":\"" NEW_IMAGE
        "\",\"name\":\"new\",\"resources\":{\"vcpus\":2},\"tag\":\"1\",\"under\":\"" BASE_IMAGE
        "\",\"user\":\"root\"}");
}

static void faults_are_refused_in_the_same_words(void **state)
{
    static const char *const cases[][2] = {
        {"FROM base\nENV A=\xc3\xa9\nWORKDIR ${A#?}", "line 3: a word is not UTF-8"},
        {"FROM base\nENV A=\xc3\xa9\nCOPY --chown=${A#?} a.txt /", "line 3: a word is not UTF-8"},
        {"FROM base\nENV A", "line 2: write NAME=VALUE"},
        {"FROM base\nCOPY a.txt <<E\nE", "line 2: give one or more sources"},
        {"FROM base\nRUN --mount=type=secret,id=X,required a", "line 2: the step needs --secret X"},
        {"FROM base\nRUN --mount=type=tmpfs a", "line 2: a mount needs a target"},
        {"FROM base\nSHELL []", "line 2: SHELL takes"},
        {"FROM base\nLABEL berth.cpus=0", "the label berth.cpus must be from 1"},
        {"FROM scratch\nLABEL berth.ready=x", "ready needs a start command"},
        {"FROM base\nENV A=" REPEAT_64("12345678") "\nENV A=" REPEAT_8("$A") "\nENV A=" REPEAT_8(
             "$A") "\nENV A=" REPEAT_8("$A") "\nENV B=$A",
         "line 6: the values have over"},
        {"FROM base\nENV A=" REPEAT_64("12345678") "\nENV A=" REPEAT_8("$A") "\nENV A=" REPEAT_8(
             "$A") "\nENV A=" REPEAT_8("$A"),
         "a template's settings have at most"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(build(cases[i][0]), -EINVAL);
        if (!text_starts_with(err.text, cases[i][1]))
            fail_msg("case %zu: %s", i, err.text);
    }
}

/* Measuring all earlier pairs again for each new one takes minutes, and cannot be cancelled. */
static void an_instruction_with_very_many_names_is_refused_quickly(void **state)
{
    auto_buffer struct buffer dockerfile = {0};
    int64_t deadline = deadline_after(20000);

    buffer_printf(&dockerfile, "FROM base\nARG");
    for (int i = 0; i < 60000; i++)
        buffer_printf(&dockerfile, " a%d", i);
    assert_int_equal(build(buffer_text(&dockerfile)), -EINVAL);
    assert_string_equal(err.text, "line 2: the values have over 524288 bytes");
    assert_true(deadline_left(deadline));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(settings_alone_need_no_step),
        cmocka_unit_test(commands_keep_their_keys),
        cmocka_unit_test(copies_keep_their_keys),
        cmocka_unit_test(stages_and_mounts_keep_their_keys),
        cmocka_unit_test(faults_are_refused_in_the_same_words),
        cmocka_unit_test(an_instruction_with_very_many_names_is_refused_quickly),
    };

    (void)signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
