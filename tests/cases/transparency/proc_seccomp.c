// build: gcc -O2 -g
// about: a seccomp filter judges the program's calls and no others

#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ON(number, verdict) BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1), BPF_STMT(BPF_RET, verdict)

static void on_trap(int sig, siginfo_t *info, void *context)
{
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RAX] = info->si_syscall * 1000 + info->si_errno;
}

int main(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ON(SYS_getppid, SECCOMP_RET_ERRNO | EDOM),
        ON(SYS_getuid, SECCOMP_RET_TRAP | 7),
        ON(SYS_write, SECCOMP_RET_ALLOW),
        ON(SYS_rt_sigreturn, SECCOMP_RET_ALLOW),
        ON(SYS_exit_group, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
    };
    setvbuf(stdout, NULL, _IONBF, 0);
    sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    printf("unfinished %d\n",
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){2, code}, 0, 0));
    printf("set %d\n", prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                             &(struct sock_fprog){sizeof code / sizeof *code, code}, 0, 0));
    printf("refused %d\n", syscall(SYS_getppid) < 0 ? errno : 0);
    printf("trapped %ld\n", syscall(SYS_getuid));
}
