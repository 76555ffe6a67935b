/* --port: gdb connects by TCP instead of through a pipe. */
#pragma once

/* Waits on the loopback address until this user or root connects, and makes that connection the standard
 * input and output. */
void port_await_debugger(unsigned port);
