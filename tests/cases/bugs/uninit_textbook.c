// build: gcc -O0 -g -w
// about: in unoptimised code every branch is the programmer's, and is reported even if it decides nothing

int count, enabled;

static int discarded(void)
{
    int x, y;
    if (x) // @UninitCondition
        y = 1;
    else
        y = 2;
    return 0;
}

static int same_arms(void)
{
    int x, y;
    if (x) // @UninitCondition
        y = 1;
    else
        y = 1;
    return y;
}

static void guarded(void)
{
    int x;
    if (x > 0 && enabled) // @UninitCondition
        count++;
}

static int larger(void)
{
    int a, b;
    if (a > b) // @UninitCondition
        return a;
    return b;
}

int main(void)
{
    discarded();
    same_arms();
    guarded();
    larger();
}
