/* The kernel's vsyscall page, through which old static programs read the clock. It cannot be read, so a call
 * of one of its entries goes on in guest code that makes the system call. */
#include <string.h>

#include "linux/emulate.h"
#include "linux/mappings.h"
#include "translate/translate.h"

#define VSYSCALL_PAGE 0xffffffffff600000UL

enum { ENTRY_BYTES = 1024 };

static const uint32_t numbers[] = {SYS_gettimeofday, SYS_time, SYS_getcpu};

static guest_addr make_entries(void)
{
    guest_addr page = mappings_add_stubs(PAGE_BYTES);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        uint8_t code[] = {0xb8, [5] = 0x0f, 0x05, 0xc3}; /* mov $number, %eax; syscall; ret */
        memcpy(code + 1, &numbers[i], sizeof *numbers);
        guest_patch(page + i * ENTRY_BYTES, code, sizeof code);
    }
    return page;
}

bool enter_vsyscall(void)
{
    static _Atomic guest_addr entries;
    uint64_t offset = vcpu.cpu.rip - VSYSCALL_PAGE;
    if (offset % ENTRY_BYTES || offset / ENTRY_BYTES >= COUNT_OF(numbers))
        return false;
    if (!entries)
        entries = make_entries();
    vcpu.cpu.rip = entries + offset;
    return true;
}
