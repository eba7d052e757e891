/* The command line's parsers: of a server's answers, a guest's text and the user's words. */
#include "cli/client/replies.h"
#include "cli/sandbox/create_options.h"
#include "cli/terminal/detach_keys.h"
#include "cli/terminal/print.h"
#include "cli/terminal/terminal.h"
#include "lib/base/base64.h"

static void parse_words(const char *text)
{
    static const struct command command = {
        .options = {create_options}, .max_operands = 4, .program_operand = 3};
    auto_arguments struct arguments arguments = {0};
    auto_arena struct arena arena = {0};
    struct new_sandbox sandbox = {0};
    auto_free char *copy = text_copy(text);
    const char *words[16] = {0};
    char *rest = copy;
    struct error err;

    for (size_t i = 0; i + 1 < COUNT_OF(words); i++)
        words[i] = strsep(&rest, " ");
    if (arguments_parse(&command, words, &arguments, &err) == 0)
        (void)sandbox_describe(&arguments, &arena, &sandbox, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = bytes_of(data, size);
    auto_free char *text = bytes_to_text(input);
    auto_free char *sanitized = text_sanitized(text);
    auto_buffer struct buffer out = {0};
    struct detach_keys keys;
    struct error err;

    if (strpbrk(sanitized, "\033\r\n\b\a") || strstr(sanitized, "\xc2\x9b"))
        abort();
    if (handshake_parse(input, "key", &err) > (int)size || reply_to_error(409, input, &err) >= 0)
        abort();
    if (base64_decode(bytes_of_text(text), &out) && out.len > size)
        abort();
    if (detach_keys_parse(text, &keys, &err) == 0)
        (void)detach_keys_filter(&keys, input, &out);
    terminal_observe(input);
    parse_words(text);
    for (struct server_event event; event_take(&input, &event, &err) > 0;) {
        auto_arena struct arena arena = {0};

        (void)event_to_frame(event, &arena, &(struct stream_frame){0}, &err);
    }
    return 0;
}
