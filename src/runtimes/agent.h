/* Agents: small freestanding libraries that run in the guest, to call a runtime and to be called back by it.
 *
 * The sources in src/runtimes/NAME/agent/ become one, which is built into the engine. The engine maps and
 * links it itself, so the guest's environment, link map, heap and children know nothing of it, and its frames
 * are in no stack. It has no C library, no thread-local data and no constructors. It exports what has default
 * visibility, and links by name:
 *
 *     it defines     __wrap_F    calls of the runtime's function F, if there is one, come here
 *     it refers to   __real_F    the runtime's F, without the wrapper
 *                    a service   an engine function, listed below or in services.h
 *                    any other   the runtime's function or variable; NULL if it is weak and missing
 */
#pragma once

#include "symbols/symbols.h"
#include "translate/translate.h"

struct agent_service {
    const char *name;
    replacement *function;
};

/* How a service ends. */
static inline bool service_returns(struct cpu *cpu, uint64_t result)
{
    cpu->gpr[RAX] = result;
    return true;
}

struct agent {
    const char *runtime; /* its name, for messages */
    const char *image;   /* from AGENT_IMAGE */
    const struct agent_service *services;
    size_t service_count;
};

/* Defines `name`_agent_image, in src/runtimes/`name`/`name`.c. */
#define AGENT_IMAGE(name)                                                                                    \
    extern const char name##_agent_image[];                                                                  \
    __asm__(".pushsection .rodata\n.balign 16\n" #name "_agent_image: .incbin \"" AGENT_DIRECTORY "/" #name  \
            ".so\"\n.popsection")

/* Maps the agent and links it with `object`. Runs no guest code. Returns where it lies; or 0, after a line in
 * the log that says why. */
guest_addr agent_load(const struct agent *agent, struct object *object);

/* Loads an agent that exports `bool vigil_collect(void)`, and returns that function; or 0. */
guest_addr agent_load_collector(const struct agent *agent, struct object *object);
/* Calls it, unless it is 0, and says whether it collected. */
bool agent_collect(guest_addr function);
