/* What all documents in the bucket have in common. */
#pragma once

#include "protocol/codec/codec.h"

struct any_document {
    int64_t format;
};

MESSAGE(any_document);
