/* What the agent for Node.js asks of the engine. Code is V8's machine code or its bytecode. */
#pragma once

#include "runtimes/services.h"

/* A place in some code, and in its script: first as a count of characters, and then as a line. */
struct script_position {
    uint32_t offset;
    int32_t where;
};

/* The positions that this thread gives one by one belong to the code that it names next. */
void vigil_position(uint32_t offset, int32_t character);
void vigil_positions_end(const void *code);
/* Gives the `index`th position of the code, or false. */
bool vigil_take_position(const void *code, size_t index, struct script_position *position);
/* For the code that this thread will announce next. */
void vigil_code_line(uint32_t offset, int32_t line);

/* `name` is V8's own, such as "JS:~main /app/index.js:3:14". */
void vigil_code_added(const void *code, size_t size, const char *name, size_t name_length);
void vigil_code_moved(const void *from, const void *to);

/* Keeps a number for the calling thread, and returns the one that it replaces. */
size_t vigil_keep_number(size_t number);
