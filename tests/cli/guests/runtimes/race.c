/* Two threads each check a balance under a lock, and then withdraw under it. Fails if both withdraw. */
#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int balance = 100;

static void *withdraw(void *unused)
{
    pthread_mutex_lock(&mutex);
    int is_covered = balance >= 100;
    pthread_mutex_unlock(&mutex);
    if (is_covered) {
        pthread_mutex_lock(&mutex);
        balance -= 100;
        pthread_mutex_unlock(&mutex);
    }
    return unused;
}

int main(void)
{
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, withdraw, NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    return balance < 0;
}
