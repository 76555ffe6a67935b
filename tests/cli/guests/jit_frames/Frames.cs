// Only the last call overflows. Argument: number of calls (default 20000, so
// that the loop is optimised by then; 1 keeps all code unoptimised).
using System;
using System.Runtime.InteropServices;

static class Frames
{
    [DllImport("./libfill.so")]
    static extern int fill(int count);

    static int Inner(int count)
    {
        return fill(count) + 1; // @call-native
    }

    static int Outer(int count)
    {
        return Inner(count) + 1; // @call-inner
    }

    static void Main(string[] args)
    {
        int calls = args.Length > 0 ? int.Parse(args[0]) : 20000;
        long total = 0;
        for (int i = 1; i <= calls; i++)
            total += Outer(16 + i / calls); // @call-outer
        Console.WriteLine(total);
    }
}
