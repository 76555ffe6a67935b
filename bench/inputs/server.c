/* A key-value server on loopback, and its clients: system calls, epoll and short-lived buffers. */
#include <arpa/inet.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { CLIENTS = 16, ROUNDS = 1500 };

static void *keys;

static int by_text(const void *left, const void *right)
{
    return strcmp(left, right);
}

static void answer(int client)
{
    char request[256], *reply;
    ssize_t length = read(client, request, sizeof request - 1);
    if (length <= 0) {
        close(client);
        return;
    }
    request[length] = '\0';
    char *key = strdup(strchr(request, ' ') + 1);
    const char *known = *(char **)tsearch(key, &keys, by_text);
    length =
        asprintf(&reply, "200 %s\r\nLength: %zu\r\n\r\n%s", known == key ? "new" : "known", strlen(key), key);
    if (write(client, reply, length) != length)
        abort();
    if (known != key)
        free(key);
    free(reply);
}

static void *serve(void *listener)
{
    int poller = epoll_create1(0);
    for (int i = 0; i < CLIENTS; i++) {
        int client = accept(*(int *)listener, NULL, NULL);
        epoll_ctl(poller, EPOLL_CTL_ADD, client, &(struct epoll_event){EPOLLIN, {.fd = client}});
    }
    for (int served = 0; served < CLIENTS * ROUNDS;) {
        struct epoll_event events[CLIENTS];
        for (int ready = epoll_wait(poller, events, CLIENTS, -1); ready-- > 0; served++)
            answer(events[ready].data.fd);
    }
    return NULL;
}

int main(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), clients[CLIENTS];
    if (listener < 0 || bind(listener, (void *)&address, size) || listen(listener, CLIENTS) ||
        getsockname(listener, (void *)&address, &size))
        return 1;
    pthread_t server;
    pthread_create(&server, NULL, serve, &listener);
    for (int i = 0; i < CLIENTS; i++) {
        clients[i] = socket(AF_INET, SOCK_STREAM, 0);
        if (clients[i] < 0 || connect(clients[i], (void *)&address, size))
            return 1;
    }
    long received = 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < CLIENTS; i++)
            dprintf(clients[i], "GET /client/%d/item/%d", i, round * 7919 % 1009);
        char reply[256];
        for (int i = 0; i < CLIENTS; i++)
            received += read(clients[i], reply, sizeof reply);
    }
    pthread_join(server, NULL);
    printf("%ld\n", received);
}
