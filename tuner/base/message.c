#include "tuner/base/message.h"

#include "tuner/base/hash.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

typedef struct header {
    uint64_t body_bytes, attached_bytes;
    uint64_t complement; /* of both sizes, so that a damaged one is never allocated */
    char digest[32];
} header;

message message_create(void) { return (message){json_object(), {0}}; }

void message_free(message *message) {
    json_decref(message->body);
    message->body = NULL;
    text_free(&message->attached);
}

void message_attach(message *message, json_t *holder, const char *key, const void *data,
                    size_t bytes) {
    const size_t offset = message->attached.length, padded = round_up(bytes + 1, 16);
    char *room = text_extend(&message->attached, padded);
    if (bytes) memcpy(room, data, bytes);
    memset(room + bytes, 0, padded - bytes);
    json_object_set_new(holder, key, json_pack("[II]", (json_int_t)offset, (json_int_t)bytes));
}

const void *message_part(const message *message, const json_t *holder, const char *key,
                         size_t *bytes) {
    json_int_t offset, length;
    if (bytes) *bytes = 0;
    if (json_unpack(json_object_get(holder, key), "[II]", &offset, &length) != 0) return NULL;
    if (offset < 0 || length < 0 || (size_t)offset + (size_t)length >= message->attached.length)
        return NULL;
    if (bytes) *bytes = (size_t)length;
    return message->attached.data + offset;
}

static header header_of(const char *body, size_t body_bytes, const text *attached) {
    header header = {body_bytes, attached->length, ~(body_bytes ^ attached->length), {0}};
    digest digest = {0};
    digest_add(&digest, body, body_bytes);
    digest_add(&digest, attached->data, attached->length);
    memcpy(header.digest, digest.hex, sizeof header.digest);
    return header;
}

void message_encode(const message *message, text *encoded) {
    auto_free char *body = json_line(message->body);
    const header header = header_of(body, strlen(body), &message->attached);
    text_add_bytes(encoded, &header, sizeof header);
    text_add_bytes(encoded, body, header.body_bytes);
    text_add_bytes(encoded, message->attached.data, header.attached_bytes);
}

bool message_send(int socket, const message *message) {
    auto_text encoded = {0};
    message_encode(message, &encoded);
    size_t done = 0;
    while (done < encoded.length) {
        const ssize_t sent = send(socket, encoded.data + done, encoded.length - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) break;
        if (sent > 0) done += (size_t)sent;
    }
    return done == encoded.length;
}

static bool read_all(int descriptor, void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        const ssize_t got = read(descriptor, (char *)data + done, bytes - done);
        if (got == 0 || (got < 0 && errno != EINTR)) return false;
        if (got > 0) done += (size_t)got;
    }
    return true;
}

static bool is_plausible(const header *stated) {
    return stated->complement == ~(stated->body_bytes ^ stated->attached_bytes) &&
           (stated->body_bytes | stated->attached_bytes) < 1ULL << 40;
}

/* Completes a message that has its attached bytes. */
static bool take_body(const header *stated, const char *body, message *message) {
    const header actual = header_of(body, stated->body_bytes, &message->attached);
    if (memcmp(actual.digest, stated->digest, sizeof actual.digest) == 0)
        message->body = json_loadb(body, stated->body_bytes, 0, NULL);
    return message->body;
}

bool message_receive(int descriptor, message *message) {
    header stated = {0};
    auto_text body = {0};
    *message = (struct message){0};
    const bool ok =
        read_all(descriptor, &stated, sizeof stated) && is_plausible(&stated) &&
        read_all(descriptor, text_extend(&body, stated.body_bytes), stated.body_bytes) &&
        read_all(descriptor, text_extend(&message->attached, stated.attached_bytes),
                 stated.attached_bytes) &&
        take_body(&stated, body.data, message);
    if (!ok) message_free(message);
    return ok;
}

bool message_decode(const text *encoded, message *message) {
    header stated = {0};
    *message = (struct message){0};
    if (encoded->length >= sizeof stated) memcpy(&stated, encoded->data, sizeof stated);
    if (!is_plausible(&stated) ||
        encoded->length != sizeof stated + stated.body_bytes + stated.attached_bytes)
        return false;
    const char *body = encoded->data + sizeof stated;
    text_add_bytes(&message->attached, body + stated.body_bytes, stated.attached_bytes);
    if (!take_body(&stated, body, message)) message_free(message);
    return message->body;
}

void message_put_error(message *reply, const error *error) {
    put_integer(reply->body, "status", error->status);
    put_text(reply->body, "error", error->message);
}

bool message_ok(const message *reply, error *error) {
    const tune_status status = (tune_status)get_integer(reply->body, "status");
    return status == TUNE_OK || fail(error, status, "%s", get_text(reply->body, "error"));
}
