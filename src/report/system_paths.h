/* Tells the user's own files from those of the system's and the compilers' libraries. */
#pragma once

#include "base/text.h"

/* Of an object or a source file. */
static inline bool is_system_path(const char *path)
{
    static const char *const patterns[] = {"/usr/include/*", "/usr/lib/*", "/usr/lib64/*", "/usr/bin/../*",
                                           "/lib/*",         "/lib64/*",   "/rustc/*",     NULL};
    return path && any_pattern_matches(patterns, path);
}
