/* Talking to a run of vigil, over a socket from target_connect. */
#pragma once

#include <sys/types.h>

#include "gdb/packets.h"

/* Appends the command's answer, and says whether it worked. 0 seconds is for ever. */
bool target_ask(int socket, const char *command, long seconds, struct text *answer);
/* Carries bytes between the standard streams and the process, and closes the socket. True if that ended with
 * gdb being told of an exit, a kill or a detach; false if either end just closed. */
bool target_relay(pid_t pid, int socket);

void packet_send(int fd, const char *payload);
/* Reads no further than the packet's end. False if the other end closes first. */
bool packet_await(int fd, struct packet_reader *reader);
