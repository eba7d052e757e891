#include "session_script.h"

#define REQUEST(line) line " HTTP/1.1\r\nHost: a.test\r\n"
#define ASKED REQUEST("GET /v1/x?key=\xfe") "Authorization: Bearer \xfe\r\n\r\n"

/* The first byte chooses how far the talk has got. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const openings[][2] = {
        {"", ""},
        {REQUEST("POST /v1"), ""},
        {REQUEST("POST /open") "Transfer-Encoding: chunked\r\n\r\n", ""},
        {REQUEST("PUT /s3/a?b=c") "X-Amz-Date: 20260101T000000Z\r\nAuthorization: AWS4-HMAC-SHA256 "
                                  "Credential=\xfd/20260101/r/s3/aws4_request, "
                                  "SignedHeaders=host;x-amz-date",
         ""},
        {ASKED, "HTTP/1.1 200 OK\r\n"},
        {ASKED, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"},
        {REQUEST("GET /v1") "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
         "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"},
    };
    const char *const *opening = openings[size ? *data % COUNT_OF(openings) : 0];

    if (size)
        run_script(http1_session_new,
                   (struct bytes[]){bytes_of_text(opening[0]), bytes_of_text(opening[1])},
                   bytes_of(data + 1, size - 1));
    return 0;
}
