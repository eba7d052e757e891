/* The native API's lists, which come in pages of {data, next_cursor}. */
#pragma once

#include "protocol/codec/codec.h"

/* Declares struct VIEW_list, and struct VIEW_page to hold it. PAGE_SCHEMA defines their schemas. */
#define PAGE_OF(view)                                                                              \
    struct view##_list {                                                                           \
        LIST_MEMBERS(struct view);                                                                 \
    };                                                                                             \
    struct view##_page {                                                                           \
        struct view##_list data;                                                                   \
        const char *next_cursor; /* NULL on the last page */                                       \
    };                                                                                             \
    MESSAGE(view##_list);                                                                          \
    MESSAGE(view##_page)

/* Any page, with each item as it came. */
PAGE_OF(opaque);

/* The reply of a route that has nothing else to say. */
struct ok_view {
    bool ok;
};

MESSAGE(ok_view);
