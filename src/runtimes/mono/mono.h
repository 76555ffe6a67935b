/* Mono, on either collector, as a program or embedded in one. */
#pragma once

extern const struct runtime mono_runtime;
