/* --multi: gdb's extended mode, in which `run` starts the program under vigil. Between runs vigil-ctl answers
 * gdb itself. */
#pragma once

/* Serves gdb on the standard streams until it leaves. `launcher` is NULL for the vigil beside this program.
 * `arguments` are vigil's, and end with NULL. */
void multi_serve(const char *launcher, char **arguments);
