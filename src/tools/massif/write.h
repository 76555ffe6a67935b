/* Writing the profile. Call these within an event, or with the other threads stopped. */
#pragma once

#include "tools/massif/profile.h"

/* A file in Massif's format. False, with a line in the log, on failure. Reorders the holdings. */
bool write_snapshots(const char *path, struct snapshot *snapshots, size_t count);
/* The same for the whole profile so far. */
bool write_profile(const char *path);
/* The peak and each significant site's figures, for --json-file. */
void write_site_figures(void);
/* For tools/xtree.h. */
void note_sites_in_use(void);
