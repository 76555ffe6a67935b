#include <errno.h>
#include <limits.h>

#include "linux/mappings.h"
#include "runtimes/jit/jit.h"
#include "symbols/generated.h"

/* VIGIL_REQUEST_NAME_CODE, of include/vigil.h. */
enum { NAME_CODE = 'V' << 24 | 'I' << 16 };

/* Cuts a string that is too long. */
static bool read_string(char to[PATH_MAX], guest_addr from)
{
    to[PATH_MAX - 1] = '\0';
    return guest_read_string(to, from, PATH_MAX - 1) != -EFAULT;
}

bool serve_naming_request(const uint64_t words[6], uint64_t *answer)
{
    if (words[0] != NAME_CODE)
        return false;
    char function[PATH_MAX], path[PATH_MAX];
    *answer = read_string(function, words[3]) && (!words[4] || read_string(path, words[4]));
    struct source_place place = {.function = function, .path = words[4] ? path : NULL, .line = words[5]};
    if (*answer)
        jit_add_code(words[1], words[2], place_intern(place), NULL, 0);
    return true;
}

void jit_add_code(guest_addr start, size_t size, const struct source_place *place,
                  const struct code_line *lines, size_t line_count)
{
    enum { LARGEST_FUNCTION = 64 << 20 };
    const struct generated_code *known = generated_at(start);
    if (size > LARGEST_FUNCTION || !mapped_length(start, 1, 0) ||
        (known && known->place && !known->is_described_by_guest))
        return;
    generated_add(&(struct generated_code){.start = start,
                                           .size = size,
                                           .role = ROLE_MANAGED,
                                           .is_described_by_guest = true,
                                           .place = place,
                                           .lines = lines,
                                           .line_count = line_count});
}
