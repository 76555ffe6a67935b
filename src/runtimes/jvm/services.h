/* What the agent for HotSpot asks of the engine. */
#pragma once

#include "runtimes/services.h"

/* The library's constructors have run, and it has generated no code yet. */
void vigil_jvm_starting(void);
