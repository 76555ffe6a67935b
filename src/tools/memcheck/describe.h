/* Says what an address is, in the notes of an error. Any thread may call, holding no lock. */
#pragma once

#include "report/report.h"

void describe_address(struct error *error, guest_addr address);

/* Names a range for later descriptions, and returns a handle for describe_forget_range. */
size_t describe_name_range(guest_addr start, size_t length, const char *name, trace_id stack);
/* False if the handle is not in use. */
bool describe_forget_range(size_t handle);
