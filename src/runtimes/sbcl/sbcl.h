/* SBCL: which code is its collector. */
#pragma once

extern const struct runtime sbcl_runtime;
