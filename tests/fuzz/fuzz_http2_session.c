#include "session_script.h"

#define SETTINGS "\0\0\0\4\0\0\0\0\0"
#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" SETTINGS
/* POST https://a.test/v1 on stream 1, with its body to come, and then a 200. */
#define REQUEST "\0\0\17\1\4\0\0\0\1\x83\x87\4\3/v1\1\6a.test"
#define RESPONSE "\0\0\1\1\4\0\0\0\1\x88"
#define BYTES(text) bytes_of(text, sizeof(text) - 1)

/* The first byte chooses how far the talk has got. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct bytes openings[][2] = {
        {BYTES(PREFACE), BYTES(SETTINGS)},
        {BYTES(PREFACE REQUEST), BYTES(SETTINGS)},
        {BYTES(PREFACE REQUEST), BYTES(SETTINGS RESPONSE)},
    };

    if (size)
        run_script(http2_session_new, openings[*data % COUNT_OF(openings)],
                   bytes_of(data + 1, size - 1));
    return 0;
}
