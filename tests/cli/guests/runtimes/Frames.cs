// Reaches one native error from many kinds of method, and makes errors of its own in unsafe code.
using System;
using System.Collections.Generic;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;

namespace Shop
{
    class Box<T>
    {
        public void Put(T item) { try { item.ToString(); } finally { Frames.Small(); } } // @generic
    }

    class Holder
    {
        public IntPtr Block;
    }

    class Frames
    {
        delegate void Listener();

        [DllImport("frames")] static extern void overflow();
        [DllImport("frames")] static extern void call_back(Listener listener);

        static IntPtr kept;
        static Holder holder;

        public static void Small() { overflow(); } // @small

        static async Task Later()
        {
            await Task.Yield();
            Small(); // @async
        }

        static void Lose()
        {
            var old = new List<Holder>();
            for (int i = 0; i < 100; i++)
                old.Add(new Holder { Block = Marshal.AllocHGlobal(444) }); // @old-garbage
            GC.Collect();
            GC.KeepAlive(old);
            for (int i = 0; i < 100; i++)
                new Holder { Block = Marshal.AllocHGlobal(333) }; // @garbage
        }

        static unsafe void Main()
        {
            new Box<string>().Put("x"); // @put
            Later().Wait();
            Listener listener = () => Small(); // @lambda
            call_back(listener); // @call-back
            GC.KeepAlive(listener);

            byte* bytes = (byte*)Marshal.AllocHGlobal(10);
            bytes[10] = 1; // @unsafe
            Marshal.FreeHGlobal((IntPtr)bytes);

            kept = Marshal.AllocHGlobal(111); // @reachable
            holder = new Holder { Block = Marshal.AllocHGlobal(222) }; // @reachable-field
            var thread = new Thread(Lose);
            thread.Start();
            thread.Join();
            try { throw new InvalidOperationException(); } catch (Exception e) { Console.WriteLine(e); }
        }
    }
}
