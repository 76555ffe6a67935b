/* The Boehm collector: libgc, shared or static. Of Mono's own copy, this only says which code it is. */
#pragma once

extern const struct runtime boehm_runtime;
