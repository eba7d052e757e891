#pragma once

/* JSON, which the build makes from the files in openapi/. */
extern const char openapi_document[];
