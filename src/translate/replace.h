/* Which guest functions are replaced or wrapped. Needs the cache's lock. */
#pragma once

#include "translate/translate.h"

bool is_replaced(guest_addr entry); /* or wrapped, a bypass or watched */
replacement *replacement_at(guest_addr entry);
guest_addr wrapper_of(guest_addr entry);
bool wrapper_hides_original(guest_addr entry);
guest_addr bypass_to(guest_addr stub);
void (*watcher_at(guest_addr pc))(void);
