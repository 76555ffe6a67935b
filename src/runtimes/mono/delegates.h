/* Reports a native call through a delegate that has been collected. Any thread may call. */
#pragma once

#include "runtimes/collections.h"
#include "symbols/generated.h"

void delegates_note_allocation(const struct managed_object *delegate);
void delegates_note_move(guest_addr from, guest_addr to);

/* `entry` is that of a function by which managed code turns a delegate, its argument, into a thunk. */
void delegates_watch_marshaller(guest_addr entry);
/* This thread has compiled a thunk. Returns the delegate that it is for, or 0 if that is not known. */
guest_addr delegates_note_thunk(guest_addr thunk);

/* The services of these names in services.h. */
replacement delegate_passed, next_delegate;
