/* Calls with JSON trees, for code that has no structs for its messages yet. */
#pragma once

#include "protocol/call.h"
#include "protocol/codec/json.h"

int channel_send_json(int fd, const json_t *message, int timeout_ms, struct error *err);
int channel_receive_json(int fd, json_t **ret, int timeout_ms, struct error *err);
int channel_request(int fd, const char *call, json_t *arguments, struct error *err);
int channel_unwrap(const json_t *reply, json_t **ret, struct error *err);
int channel_await(int fd, json_t **ret, int timeout_ms, struct error *err);
int channel_call(int fd, const char *call, json_t *arguments, json_t **ret, int timeout_ms,
                 struct error *err);
int channel_reply(int fd, json_t *result, struct error *err);
