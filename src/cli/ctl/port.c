#include "cli/ctl/port.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "cli/ctl/targets.h"

/* TCP carries no credentials, but the kernel lists the owner of the other end, which is on this machine. */
static bool is_trusted(const struct sockaddr_in *peer, const struct sockaddr_in *own)
{
    enum { FIELDS_BEFORE_OWNER = 3 };
    char *ends = format_string("%08X:%04X %08X:%04X %02X ", peer->sin_addr.s_addr, ntohs(peer->sin_port),
                               own->sin_addr.s_addr, ntohs(own->sin_port), TCP_ESTABLISHED);
    FILE *sockets = fopen("/proc/net/tcp", "re");
    char line[256], *found = NULL;
    while (sockets && !found && fgets(line, sizeof line, sockets))
        found = strstr(line, ends);
    if (sockets)
        (void)fclose(sockets);
    char *field = found ? found + strlen(ends) : NULL;
    free(ends);
    for (int i = 0; field && i < FIELDS_BEFORE_OWNER; i++)
        field = strchr(field + 1, ' ');
    if (!field)
        return false;
    unsigned long owner = strtoul(field, NULL, 10);
    return owner == 0 || owner == geteuid();
}

void port_await_debugger(unsigned port)
{
    const int on = 1;
    struct sockaddr_in own = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(listener, (struct sockaddr *)&own, sizeof own) != 0 || listen(listener, 1) != 0 ||
        getsockname(listener, (struct sockaddr *)&own, &(socklen_t){sizeof own}) != 0)
        refuse("cannot listen on port %u: %s", port, strerror(errno));
    (void)fprintf(stderr, "listening on port %u ...\n", ntohs(own.sin_port));

    for (;;) {
        struct sockaddr_in peer = {0};
        int fd = accept(listener, (struct sockaddr *)&peer, &(socklen_t){sizeof peer});
        if (fd < 0)
            refuse("cannot accept a connection: %s", strerror(errno));
        bool is_wanted = is_trusted(&peer, &own);
        if (is_wanted) {
            setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
            dup2(fd, STDIN_FILENO);
            dup2(fd, STDOUT_FILENO);
        }
        close(fd);
        if (is_wanted)
            break;
        (void)fputs("refused a connection that is not this user's\n", stderr);
    }
    close(listener);
}
