/* The documents of an OCI or Docker image, and the answer of a registry's token service.
 *
 * Many programs write these, with nulls and odd types. So decoding never fails: a member of the
 * wrong type counts as missing, and missing text is NULL. lib/registry/manifest.h says what an
 * image lacks. */
#pragma once

#include "protocol/images/template.h"

struct oci_platform {
    const char *os, *architecture, *variant;
};

/* Names another document or a layer. */
struct oci_descriptor {
    const char *digest; /* as it was written; see digest_digits */
    int64_t size;       /* negative if it is missing */
    struct oci_platform platform;
    /* The annotations org.opencontainers.image.ref.name and io.containerd.image.name. */
    const char *reference_name, *containerd_name;
};

struct oci_descriptor_list {
    LIST_MEMBERS(struct oci_descriptor);
};

/* An index, which lists manifests, or the manifest of one image. It can only be decoded. */
struct oci_manifest {
    bool is_index;
    struct oci_descriptor_list manifests;
    struct oci_descriptor config;
    struct oci_descriptor_list layers;
};

/* The config of an image. It is encoded as it came, from whole. */
struct oci_config {
    struct oci_platform platform;
    struct text_list diff_ids; /* one for each layer; "" for one that is no text */
    struct text_list env;      /* NAME=VALUE */
    const char *user, *workdir;
    struct text_map labels;
    struct opaque whole;
};

/* Services use one name or the other. */
struct registry_token {
    const char *token, *access_token;
};

MESSAGE(oci_manifest);
MESSAGE(oci_config);
MESSAGE(registry_token);

/* Checks the text against the digest, unless that is empty, and decodes it. A fault has
 * REASON_BAD_IMAGE. */
int image_document_decode(struct bytes text, const char *digest, struct arena *arena,
                          struct message ret, struct error *err);

/* The hex digits of "sha256:HEX". NULL for any other text, and for NULL. */
const char *digest_digits(const char *text);
