// build: gcc -O1 -g
// about: read-only code that is patched through /proc/self/mem runs as patched

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

int answer(void);
__asm__(".text\nanswer: mov $1, %eax\nret");

int main(void)
{
    int memory = open("/proc/self/mem", O_RDWR);
    for (char value = 2; value < 6; value++) {
        printf("%d\n", answer());
        if (value % 2) {
            pwrite(memory, &value, 1, (off_t)answer + 1);
        } else {
            lseek(memory, (off_t)answer + 1, SEEK_SET);
            write(memory, &value, 1);
        }
    }
}
