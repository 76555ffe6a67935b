/* Which of the guest's pages are worth reading, and safe to read. No other thread may unmap them meanwhile.
 */
#pragma once

#include "base/layout.h"

/* Visits the parts of [start, end) that are readable and have been touched. */
void for_each_used_range(guest_addr start, guest_addr end, void (*visit)(guest_addr start, guest_addr end));
