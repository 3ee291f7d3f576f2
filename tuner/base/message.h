/* What processes say to each other, and what the compile cache keeps: a JSON object with bytes
 * attached. */
#pragma once

#include "tuner/base/json.h"

typedef struct message {
    json_t *body;
    text attached;
} message;

message message_create(void);
void message_free(message *message);
#define auto_message AT_SCOPE_END(message_free) message

/* Attaches a copy of the bytes, and refers to it as `key` of `holder`, an object in the body. */
void message_attach(message *message, json_t *holder, const char *key, const void *data,
                    size_t bytes);

/* Bytes that were attached that way, followed by a zero; or NULL. `bytes` may be NULL. */
const void *message_part(const message *message, const json_t *holder, const char *key,
                         size_t *bytes);

void message_encode(const message *message, text *encoded);

/* Each returns false if the other side is gone, or the data is cut short or damaged. */
bool message_send(int socket, const message *message);
bool message_receive(int descriptor, message *message);
bool message_decode(const text *encoded, message *message);

/* Carries a failure in a reply; message_ok reads it back. */
void message_put_error(message *reply, const error *error);
bool message_ok(const message *reply, error *error);
