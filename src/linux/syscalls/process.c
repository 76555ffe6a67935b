/* Calls that create, inspect and configure processes. */
#include <asm/ldt.h>
#include <asm/prctl.h>
#include <errno.h>
#include <linux/capability.h>
#include <linux/keyctl.h>
#include <linux/perf_event.h>
#include <linux/ptrace.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "linux/raw.h"
#include "linux/syscalls/rows.h"

/* The child's thread id is written in the child, by the code that starts it. */
void walk_clone(struct walk *walk)
{
    uint32_t flags = walk->args[0];
    if (flags & (CLONE_PARENT_SETTID | CLONE_PIDFD))
        WALK_ARGUMENT(walk, 2, FILLS(parent_tidptr, int));
    if (flags & (CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID))
        WALK_ARGUMENT(walk, 3, LONG(child_tidptr));
    if (flags & CLONE_SETTLS)
        WALK_ARGUMENT(walk, 4, LONG(tlsinfo));
}

void walk_clone3(struct walk *walk)
{
    struct clone_args request = {0};
    if (!guest_read(&request, walk->args[0], MIN(walk->args[1], sizeof request)))
        return;
    if (request.flags & CLONE_PIDFD)
        walk_fills(walk, "cl_args->pidfd", request.pidfd, sizeof(int));
    if (request.flags & CLONE_PARENT_SETTID)
        walk_fills(walk, "cl_args->parent_tid", request.parent_tid, sizeof(int));
    walk_reads(walk, "cl_args->set_tid", request.set_tid, request.set_tid_size * sizeof(int));
}

static void walk_strings(struct walk *walk, guest_addr array, const char *name, const char *first,
                         const char *rest)
{
    enum { LONGEST_STRING = 32 * PAGE_BYTES };
    if (walk->after || !array)
        return;
    for (guest_addr slot = array;; slot += sizeof slot) {
        walk_reads(walk, name, slot, sizeof slot);
        guest_addr string = peek(slot, sizeof slot);
        if (!string)
            return;
        walk_string(walk, slot == array ? first : rest, string, LONGEST_STRING);
    }
}

static void walk_command_line(struct walk *walk, unsigned index)
{
    walk_strings(walk, walk->args[index], "argv", "argv[0]", "argv[i]");
    walk_strings(walk, walk->args[index + 1], "envp", "envp[i]", "envp[i]");
}

void walk_execve(struct walk *walk)
{
    walk_command_line(walk, 1);
}

void walk_execveat(struct walk *walk)
{
    walk_command_line(walk, 2);
}

void walk_wait4(struct walk *walk)
{
    /* WNOHANG found no child, and wrote nothing. */
    if (walk->after && walk->call->result == 0)
        return;
    if (walk->args[1])
        walk_fills(walk, "status", walk->args[1], sizeof(int));
    if (walk->args[3])
        walk_fills(walk, "rusage", walk->args[3], sizeof(struct rusage));
}

void walk_prctl(struct walk *walk)
{
    enum { NAME_BYTES = 16 };
    // clang-format off
    static const struct command commands[] = {
        {PR_SET_PDEATHSIG, {INT(signal)}},
        {PR_GET_PDEATHSIG, {FILLS(get-death-signal, int)}},
        {PR_SET_DUMPABLE, {INT(dump)}},
        {PR_SET_KEEPCAPS, {INT(keepcaps)}},
        {PR_SET_TIMING, {INT(timing)}},
        {PR_SET_NAME, {LONG(name)}},
        {PR_GET_NAME, {FILLS(get-name, char[NAME_BYTES])}},
        {PR_SET_SECCOMP, {INT(mode)}},
        {PR_CAPBSET_READ, {INT(capability)}},
        {PR_CAPBSET_DROP, {INT(capability)}},
        {PR_CAP_AMBIENT, {INT(arg2), INT(arg3)}},
        {PR_GET_TSC, {FILLS(arg2, int)}},
        {PR_SET_TSC, {INT(arg2)}},
        {PR_SET_SECUREBITS, {INT(arg2)}},
        {PR_SET_TIMERSLACK, {INT(arg2)}},
        {PR_SET_PTRACER, {INT(ptracer_process_ID)}},
        {PR_SET_CHILD_SUBREAPER, {INT(arg2)}},
        {PR_GET_CHILD_SUBREAPER, {FILLS(arg2, int)}},
        {PR_SET_NO_NEW_PRIVS, {INT(arg2), INT(arg3), INT(arg4), INT(arg5)}},
        {PR_GET_TID_ADDRESS, {FILLS(arg2, void *)}},
        {PR_SET_THP_DISABLE, {INT(arg2), INT(arg3), INT(arg4), INT(arg5)}},
        {PR_GET_SPECULATION_CTRL, {INT(arg2)}},
        {PR_SET_SPECULATION_CTRL, {INT(arg2), INT(arg3)}},
        {PR_SET_VMA, {INT(arg2), LONG(addr), LONG(size), STRING_IF(name)}},
        {PRCTL_GET_AUXV, {RETURNS(auxv, 3, char), LONG(size)}},
    };
    // clang-format on
    int option = walk->args[0];
    WALK_COMMAND(walk, commands, option, 1);
    if (option == PR_SET_NAME)
        walk_string(walk, "set-name", walk->args[1], NAME_BYTES - 1);
    if (option == PR_SET_SECCOMP && walk->args[1] == SECCOMP_MODE_FILTER)
        walk_filter_program(walk, "PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter", walk->args[2]);
    if (option == PR_SET_MM && walk->args[1] == PR_SET_MM_MAP_SIZE)
        WALK_ARGUMENT(walk, 2, FILLS(arg3, int));
    if (option == PR_SCHED_CORE && walk->args[1] == PR_SCHED_CORE_GET)
        WALK_ARGUMENT(walk, 4, FILLS(arg5, uint64_t));
}

void walk_arch_prctl(struct walk *walk)
{
    enum { SHADOW_STACK_STATUS = 0x5005 };
    static const struct command commands[] = {
        {ARCH_SET_FS, {LONG(arg2)}},
        {ARCH_SET_GS, {LONG(arg2)}},
        {ARCH_GET_FS, {FILLS(addr, uint64_t)}},
        {ARCH_GET_GS, {FILLS(addr, uint64_t)}},
        {ARCH_SET_CPUID, {INT(arg2)}},
        {ARCH_GET_XCOMP_SUPP, {FILLS(addr, uint64_t)}},
        {ARCH_GET_XCOMP_PERM, {FILLS(addr, uint64_t)}},
        {ARCH_GET_XCOMP_GUEST_PERM, {FILLS(addr, uint64_t)}},
        {ARCH_REQ_XCOMP_PERM, {INT(arg2)}},
        {SHADOW_STACK_STATUS, {FILLS(addr, uint64_t)}},
    };
    WALK_COMMAND(walk, commands, walk->args[0], 1);
}

void walk_modify_ldt(struct walk *walk)
{
    enum { READ = 0, WRITE = 1, READ_DEFAULT = 2, WRITE_NEW = 0x11 };
    static const struct command commands[] = {
        {READ, {RETURNS(ptr, 3, char), LONG(bytecount)}},
        {READ_DEFAULT, {RETURNS(ptr, 3, char), LONG(bytecount)}},
        {WRITE, {OPAQUE(ptr, struct user_desc), LONG(bytecount)}},
        {WRITE_NEW, {OPAQUE(ptr, struct user_desc), LONG(bytecount)}},
    };
    WALK_COMMAND(walk, commands, walk->args[0], 1);
}

static void walk_register_set(struct walk *walk, bool getting)
{
    const char *name = getting ? "getregset *(iovec->iov_base)" : "setregset *(iovec->iov_base)";
    struct iovec set;
    if (!guest_read(&set, walk->args[3], sizeof set))
        return;
    /* Sets have reserved bytes. The kernel shortens `iov_len` to what it wrote. */
    if (getting)
        walk_fills(walk, name, (guest_addr)set.iov_base, set.iov_len);
    else
        walk_access(walk, name, ACCESS_OPAQUE, (guest_addr)set.iov_base, set.iov_len);
}

void walk_ptrace(struct walk *walk)
{
    static const struct command commands[] = {
        {PTRACE_PEEKTEXT, {INT(pid), LONG(addr), FILLS(peek, long)}},
        {PTRACE_PEEKDATA, {INT(pid), LONG(addr), FILLS(peek, long)}},
        {PTRACE_PEEKUSR, {INT(pid), LONG(addr), FILLS(peek, long)}},
        {PTRACE_POKETEXT, {INT(pid), LONG(addr), LONG(data)}},
        {PTRACE_POKEDATA, {INT(pid), LONG(addr), LONG(data)}},
        {PTRACE_POKEUSR, {INT(pid), LONG(addr), LONG(data)}},
        {PTRACE_CONT, {INT(pid), UNUSED, INT(data)}},
        {PTRACE_SYSCALL, {INT(pid), UNUSED, INT(data)}},
        {PTRACE_SINGLESTEP, {INT(pid), UNUSED, INT(data)}},
        {PTRACE_DETACH, {INT(pid), UNUSED, INT(data)}},
        {PTRACE_SETOPTIONS, {INT(pid), UNUSED, INT(data)}},
        {PTRACE_SEIZE, {INT(pid), LONG(addr), INT(data)}},
        {PTRACE_ATTACH, {INT(pid)}},
        {PTRACE_KILL, {INT(pid)}},
        {PTRACE_INTERRUPT, {INT(pid)}},
        {PTRACE_LISTEN, {INT(pid)}},
        {PTRACE_GETREGS, {INT(pid), UNUSED, FILLS(getregs, struct user_regs_struct)}},
        {PTRACE_SETREGS, {INT(pid), UNUSED, READS(setregs, struct user_regs_struct)}},
        {PTRACE_GETFPREGS, {INT(pid), UNUSED, FILLS(getfpregs, struct user_fpregs_struct)}},
        {PTRACE_SETFPREGS, {INT(pid), UNUSED, OPAQUE(setfpregs, struct user_fpregs_struct)}},
        {PTRACE_GET_THREAD_AREA, {INT(pid), INT(addr), FILLS(get_thread_area, struct user_desc)}},
        {PTRACE_GETEVENTMSG, {INT(pid), UNUSED, FILLS(geteventmsg, long)}},
        {PTRACE_GETSIGINFO, {INT(pid), UNUSED, FILLS(getsiginfo, siginfo_t)}},
        {PTRACE_SETSIGINFO, {INT(pid), UNUSED, OPAQUE(setsiginfo, siginfo_t)}},
        {PTRACE_GETREGSET, {INT(pid), INT(addr), READS(data, struct iovec)}},
        {PTRACE_SETREGSET, {INT(pid), INT(addr), READS(data, struct iovec)}},
        {PTRACE_PEEKSIGINFO, {INT(pid), READS(addr, struct ptrace_peeksiginfo_args), LONG(data)}},
        {PTRACE_GETSIGMASK, {INT(pid), LONG(addr), FILLS_N(data, 3, char)}},
        {PTRACE_SETSIGMASK, {INT(pid), LONG(addr), READS_N(data, 3, char)}},
        {PTRACE_GET_SYSCALL_INFO, {INT(pid), LONG(addr), RETURNS(data, 3, char)}},
        {PTRACE_GET_RSEQ_CONFIGURATION, {INT(pid), LONG(addr), RETURNS(data, 3, char)}},
        {PTRACE_SECCOMP_GET_METADATA, {INT(pid), LONG(addr), RETURNS(data, 3, char)}},
    };
    uint32_t request = walk->args[0];
    WALK_COMMAND(walk, commands, request, 1);
    if (request == PTRACE_GETREGSET || request == PTRACE_SETREGSET)
        walk_register_set(walk, request == PTRACE_GETREGSET);
    if (request == PTRACE_PEEKSIGINFO)
        walk_wrote(walk, walk->args[3], result_count(walk) * sizeof(siginfo_t));
    if (request == PTRACE_SECCOMP_GET_FILTER)
        walk_wrote(walk, walk->args[3], result_count(walk) * sizeof(uint64_t));
    if (request == PTRACE_ARCH_PRCTL && (walk->args[3] == ARCH_GET_FS || walk->args[3] == ARCH_GET_GS))
        walk_fills(walk, "addr", walk->args[2], sizeof(uint64_t));
}

void walk_seccomp(struct walk *walk)
{
    static const struct command commands[] = {
        {SECCOMP_GET_ACTION_AVAIL, {READS(args, uint32_t)}},
        {SECCOMP_GET_NOTIF_SIZES, {FILLS(args, struct seccomp_notif_sizes)}},
    };
    WALK_COMMAND(walk, commands, walk->args[0], 2);
    /* libseccomp passes NULL, to see which flags the kernel knows. */
    if ((int)walk->args[0] == SECCOMP_SET_MODE_FILTER && walk->args[2])
        walk_filter_program(walk, "args", walk->args[2]);
}

/* Returns the size of the data. With no data the call only asks for the kernel's version. */
static size_t walk_capability_header(struct walk *walk)
{
    guest_addr header = walk->args[0];
    walk_reads(walk, "header", header,
               walk->args[1] ? sizeof(struct __user_cap_header_struct) : sizeof(uint32_t));
    uint32_t version = peek(header, sizeof version);
    size_t count = version == _LINUX_CAPABILITY_VERSION_1   ? 1
                   : version == _LINUX_CAPABILITY_VERSION_2 ? 2
                   : version == _LINUX_CAPABILITY_VERSION_3 ? 2
                                                            : 0;
    return walk->args[1] ? count * sizeof(struct __user_cap_data_struct) : 0;
}

void walk_capget(struct walk *walk)
{
    walk_fills(walk, "data", walk->args[1], walk_capability_header(walk));
}

void walk_capset(struct walk *walk)
{
    walk_reads(walk, "data", walk->args[1], walk_capability_header(walk));
}

/* Reads a structure that holds its own size at `size_offset`, where 0 stands for `first_size`. */
static void walk_extensible(struct walk *walk, guest_addr start, size_t size_offset, size_t first_size)
{
    size_t size = peek(start + size_offset, sizeof(uint32_t));
    walk_reads(walk, "attr->size", start + size_offset, sizeof(uint32_t));
    if (size <= PAGE_BYTES)
        walk_reads(walk, "attr", start, size ? size : first_size);
}

void walk_sched_setattr(struct walk *walk)
{
    enum { FIRST_SIZE = 48 };
    walk_extensible(walk, walk->args[1], 0, FIRST_SIZE);
}

void walk_sched_getattr(struct walk *walk)
{
    walk_fills(walk, "attr", walk->args[1], int_count(walk->args[2]));
}

void walk_perf_event_open(struct walk *walk)
{
    walk_extensible(walk, walk->args[0], offsetof(struct perf_event_attr, size), PERF_ATTR_SIZE_VER0);
}

void walk_keyctl(struct walk *walk)
{
    static const struct command commands[] = {
        {KEYCTL_GET_KEYRING_ID, {INT(id), INT(create)}},
        {KEYCTL_JOIN_SESSION_KEYRING, {STRING_IF(name)}},
        {KEYCTL_UPDATE, {INT(key), READS_N_IF(payload, 4, char), LONG(plen)}},
        {KEYCTL_REVOKE, {INT(id)}},
        {KEYCTL_CHOWN, {INT(id), INT(uid), INT(gid)}},
        {KEYCTL_SETPERM, {INT(id), INT(perm)}},
        {KEYCTL_DESCRIBE, {INT(id), RETURNS_IF(buffer, 4, char), LONG(buflen)}},
        {KEYCTL_CLEAR, {INT(keyring)}},
        {KEYCTL_LINK, {INT(key), INT(keyring)}},
        {KEYCTL_UNLINK, {INT(key), INT(keyring)}},
        {KEYCTL_SEARCH, {INT(keyring), STRING(type), STRING(description), INT(destring)}},
        {KEYCTL_READ, {INT(keyring), RETURNS_IF(buffer, 4, char), LONG(buflen)}},
        {KEYCTL_INSTANTIATE, {INT(key), READS_N_IF(payload, 4, char), LONG(plen), INT(keyring)}},
        {KEYCTL_SET_TIMEOUT, {INT(key), INT(timeout)}},
        {KEYCTL_GET_SECURITY, {INT(key), RETURNS_IF(buffer, 4, char), LONG(buflen)}},
        {KEYCTL_INVALIDATE, {INT(key)}},
        {KEYCTL_DH_COMPUTE,
         {READS(params, struct keyctl_dh_params), RETURNS_IF(buffer, 4, char), LONG(buflen)}},
        {KEYCTL_CAPABILITIES, {FILLS_N(buffer, 3, char), LONG(buflen)}},
    };
    WALK_COMMAND(walk, commands, walk->args[0], 1);
}

void walk_syslog(struct walk *walk)
{
    enum { READ = 2, READ_ALL, READ_CLEAR, CONSOLE_LEVEL = 8 };
    static const struct command commands[] = {
        {READ, {RETURNS(bufp, 3, char), INT(len)}},
        {READ_ALL, {RETURNS(bufp, 3, char), INT(len)}},
        {READ_CLEAR, {RETURNS(bufp, 3, char), INT(len)}},
        {CONSOLE_LEVEL, {UNUSED, INT(len)}},
    };
    WALK_COMMAND(walk, commands, walk->args[0], 1);
}
