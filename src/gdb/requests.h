/* The packets of gdb's remote protocol, and their answers. Private to this folder. It runs on the conductor.
 */
#pragma once

#include "gdb/connection.h"
#include "gdb/stops.h"

enum outcome { STAY_STOPPED, RESUME, DETACH };

/* A debugger has attached. */
void requests_begin(void);
/* The calling thread has stopped. `is_awaited`: the debugger had let the guest run, and is told. */
void requests_stopped(struct connection *connection, const struct stop *stop, bool is_awaited);
/* Answers the packet that the connection has received. */
enum outcome requests_serve(struct connection *connection);
/* Tells the debugger how the guest has ended. */
void requests_ended(struct connection *connection, int status, int fatal_signal);

/* Whether the debugger has asked not to be told of the signal. Any thread may call. */
bool requests_pass_signal(int number);
