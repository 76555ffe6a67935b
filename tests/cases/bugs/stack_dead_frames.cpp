// build: g++ -O1 -g -w
// about: frames die at a return, a longjmp, an exception and the end of a variable-length array's scope

#include <csetjmp>

#define NOINLINE __attribute__((noipa))

static volatile int sink;
static volatile int *volatile escaped;
static std::jmp_buf target;

#define BRANCH_ON(value) ((value) ? (void)(sink = 1) : (void)0)

NOINLINE static void leave_by(int how)
{
    if (how == 1)
        std::longjmp(target, 1);
    if (how == 2)
        throw 1;
}

NOINLINE static void fill(int how)
{
    volatile int slots[3000];
    for (int i = 0; i < 3000; i++)
        slots[i] = i;
    escaped = slots + 1000;
    leave_by(how);
}

#define READER(name)                                                                                         \
    NOINLINE static void name()                                                                              \
    {                                                                                                        \
        volatile int slots[3000];                                                                            \
        leave_by(0);                                                                                         \
        BRANCH_ON(slots[1500]);                                                                              \
    }
READER(after_return)  // @UninitCondition
READER(after_longjmp) // @UninitCondition
READER(after_throw)   // @UninitCondition

NOINLINE static void scopes(int count)
{
    for (int round = 0; round < 2; round++) {
        volatile int slots[count];
        if (round)
            BRANCH_ON(slots[10]); // @UninitCondition
        slots[10] = 1;
        leave_by(0);
    }
}

int main()
{
    fill(0);
    sink = *escaped; // @InvalidRead
    *escaped = 1;    // @InvalidWrite
    after_return();
    if (!setjmp(target))
        fill(1);
    sink = *escaped; // @InvalidRead
    after_longjmp();
    try {
        fill(2);
    } catch (int) {
    }
    sink = *escaped; // @InvalidRead
    after_throw();
    scopes(200);
}
