/* The release that berth setup downloads. deploy/fetch-firecracker reads these lines too. */
#pragma once

/* clang-format off */
#define FIRECRACKER_URL "https://github.com/firecracker-microvm/firecracker/releases/download/v1.16.1/firecracker-v1.16.1-x86_64.tgz"
#define FIRECRACKER_SHA256 "382a02a869e4d6d5cb14c40577f9545e8458021ea8b0b2d3fc10ec14d9c242e6"
/* clang-format on */
