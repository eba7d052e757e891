/* berth-signer AUTHORITY HOST prints a key and a certificate. It is a program of its own so that no
 * process that reads a guest's bytes ever holds an authority's key. */
#include <stdio.h>

#include "lib/authority/authority.h"

int main(int argc, char **argv)
{
    auto_arena struct arena arena = {0};
    struct authority authority = {0};
    auto_buffer struct buffer pem = {0};
    struct error err;

    if (argc != 3) {
        (void)fputs("berth starts this program by itself\n", stderr);
        return EXIT_FAILURE;
    }
    if (document_read(AT_FDCWD, argv[1], &arena, authority_target(&authority), &err) < 0 ||
        authority_sign(&authority, argv[2], &pem, &err) < 0) {
        (void)fputs(err.text, stderr);
        return EXIT_FAILURE;
    }
    return io_write_all(STDOUT_FILENO, buffer_bytes(&pem), FOREVER) < 0 ? EXIT_FAILURE
                                                                        : EXIT_SUCCESS;
}
