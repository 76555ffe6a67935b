/* Go. Its variables start as zero, so what its code finds undefined in its own memory is a dead stack slot
 * that the runtime copies or scans. */
#pragma once

extern const struct runtime sbcl_runtime;
