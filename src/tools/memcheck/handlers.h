/* The shadow of registers across signal handlers. A signal frame reads as defined, and the registers' shadow
 * waits here until the handler returns. These act on the calling thread. */
#pragma once

#include <stddef.h>

#include "base/layout.h"

void handler_entered(guest_addr frame, size_t length);
void handler_returned(guest_addr frame);
void handlers_thread_ending(void);
