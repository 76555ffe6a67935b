// A correct program that makes the runtime fault, unload code, abort a thread and start a child.
using System;
using System.Diagnostics;
using System.Reflection.Emit;
using System.Threading;

class Busy
{
    static void Try(Action action)
    {
        try { action(); } catch (Exception e) { Console.WriteLine(e.GetType()); }
    }

    static void Elsewhere() { Console.WriteLine(AppDomain.CurrentDomain.FriendlyName); }

    static void Main()
    {
        IDisposable nothing = null;
        int[] numbers = null;
        Action action = null;
        Try(() => nothing.Dispose());
        Try(() => numbers[5] = 1);
        Try(() => action());

        var domain = AppDomain.CreateDomain("second");
        domain.DoCallBack(Elsewhere);
        AppDomain.Unload(domain);
        for (int i = 0; i < 50; i++) {
            var method = new DynamicMethod("made", typeof(int), null);
            method.GetILGenerator().Emit(OpCodes.Ldc_I4, i);
            method.GetILGenerator().Emit(OpCodes.Ret);
            ((Func<int>)method.CreateDelegate(typeof(Func<int>)))();
            if (i % 10 == 0)
                GC.Collect();
        }

        var started = new ManualResetEvent(false);
        var thread = new Thread(() => Try(() => { started.Set(); for (;;) GC.KeepAlive(new object()); }));
        thread.Start();
        started.WaitOne();
        thread.Abort();
        thread.Join();

        var child = new ProcessStartInfo("/usr/bin/env") { UseShellExecute = false, RedirectStandardOutput = true };
        Console.WriteLine(Process.Start(child).StandardOutput.ReadToEnd());
    }
}
