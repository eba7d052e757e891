/* berth-packer turns layers into one EROFS image, without root and without unpacking them. It is
 * a program of its own because the layers are hostile: it can only use the descriptors it is given.
 *
 *   berth-packer BYTE_LIMIT UNDER [DIFF_ID...]
 *
 * There is one DIFF_ID for each layer: the SHA-256 of its tar, or "-". UNDER is how many of the
 * first layers another image holds already, so that this one gets only what lies over them; or
 * PACKER_OVER_UNKNOWN. A failure is written to stdout as a struct error. */
#pragma once

#define PACKER_IMAGE_FD 3
#define PACKER_FIRST_LAYER_FD 4

/* The image lies over one that is not among the layers, and each whiteout hides something there. */
#define PACKER_OVER_UNKNOWN (-1)

#define LAYER_LIMIT 256
#define IMAGE_ENTRY_LIMIT 4000000

/* The reasons: "bad_image", and this if the layers cannot be split at UNDER. */
#define PACKER_CANNOT_SPLIT "cannot_split"
