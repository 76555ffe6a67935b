/* What a debugger asks of the translator. None of it costs anything until it is used. Change the settings
 * with every other thread outside translate_run, or bound to leave it at the next instruction boundary. */
#pragma once

#include "translate/translate.h"
#include "x86/decode.h"

/* Keeps the status flags true where the guest will not read them. A return or a call through a pointer still
 * loses those. */
void translate_keep_flags(bool keeps);

/* translate_run returns STOP_BREAKPOINT with rip at the address, which need not be mapped. */
void translate_set_breakpoint(guest_addr address, bool is_set);
void translate_clear_breakpoints(void);
size_t translate_breakpoint_count(void);
bool is_breakpoint(guest_addr pc);

/* Both run on the thread concerned, with vcpu.cpu exact. */
struct memory_watcher {
    /* Before an instruction that may touch memory. True makes translate_run return STOP_INTERRUPTED first. */
    bool (*stops_before)(const struct x86_insn *insn);
    /* After a replaced function, which has yet to return. */
    void (*replacement_ran)(void);
};

/* NULL for none. */
void translate_watch_memory(const struct memory_watcher *wanted);

/* Runs one instruction, or the whole of a replaced function, whatever the breakpoints and the watcher.
 * Returns STOP_INTERRUPTED if the caller has nothing to do for it. */
enum stop_reason translate_step(void);

/* False if there is no instruction to run at `pc`. */
bool translate_decode(guest_addr pc, struct x86_insn *insn);
bool translate_is_replaced(guest_addr pc);

/* Whether the caller was called from translated code. */
bool translate_is_running(void);
/* Runs `body`, which may use translate_run, from anywhere: in a callout or a replacement too. vcpu.cpu is
 * left as `body` leaves it. */
void translate_nest(void (*body)(void));
/* The debugger has given rsp a new value. */
void translate_stack_edited(void);

/* --- For the rest of the translator, under the cache's lock. --- */

extern bool keeps_flags;
extern const struct memory_watcher *memory_watcher;
