/* The buffers that a user's space declares, with the data that its functions and files give. */
#pragma once

#include "tuner/base/message.h"
#include "tuner/space/space.h"

/* Checks the instance's harness and adds it to the message as "harness", with the data attached. */
bool contents_gather(const instance *instance, message *message, error *error);
