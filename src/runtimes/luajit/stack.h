/* Lua's frames, read from the memory of LuaJIT 2.1 with 64-bit references. Nothing here faults or runs guest
 * code, and any thread may call. */
#pragma once

#include "symbols/generated.h"

/* A native frame in which the virtual machine runs. */
struct machine_frame {
    guest_addr state;   /* the lua_State; 0 if it is no such frame */
    guest_addr address; /* of what the machine saves there */
    unsigned depth;     /* how many such frames of this state are further in */
};

/* `end` is the stack pointer before the call that made a native frame. */
struct machine_frame machine_frame_ending_at(guest_addr end);

/* The state's global_State. */
guest_addr globals_of(guest_addr state);
/* Where that keeps the base of the frame in which a trace runs, or 0 if that is not known. */
guest_addr trace_base_field(guest_addr state);

struct lua_frame {
    guest_addr prototype;
    const struct source_place *place;
};

/* The Lua functions that run in the native frame, innermost first. Returns how many were stored. If a trace
 * runs, `trace_pc` is the bytecode that it began with; else 0. */
size_t lua_frames(struct machine_frame machine, guest_addr trace_pc, struct lua_frame *frames, size_t room);

/* The place of a bytecode, in a function whose caller is not known. */
const struct source_place *lua_place(guest_addr prototype, guest_addr pc);
