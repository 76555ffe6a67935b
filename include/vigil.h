/* The client request that vigil adds to those of valgrind.h. Outside vigil it does nothing and gives 0. */
#ifndef VIGIL_H
#define VIGIL_H

#include <valgrind/valgrind.h>

#define VIGIL_REQUEST_NAME_CODE VG_USERREQ_TOOL_BASE('V', 'I')

/* Names `size` bytes of generated code from `start`, in place of any names that overlap them. `file` may be
 * NULL. For a function of several lines, make a request for each stretch. The strings are copied. Gives 1, or
 * 0 if a string cannot be read. */
#define VIGIL_NAME_CODE(start, size, function, file, line)                                                   \
    VALGRIND_DO_CLIENT_REQUEST_EXPR(0, VIGIL_REQUEST_NAME_CODE, start, size, function, file, line)

#endif
