/* Lines from the portable PDB beside an assembly. Damage costs only lines. Any thread may call. */
#pragma once

#include "symbols/generated.h"

struct portable_pdb;

/* Lasts for the run. NULL if there is none, or if it belongs to another build. */
const struct portable_pdb *pdb_of(const char *assembly);

/* Sets the path, for the caller to free, and the line of an IL offset in the method with this token. */
bool pdb_find_line(const struct portable_pdb *pdb, uint32_t token, uint32_t il_offset, char **path,
                   unsigned *line);
