// Stacks that grow and are scanned while signals preempt them, and a nil pointer that becomes a panic.
package main

import (
	"fmt"
	"runtime"
	"sync"
)

type link struct{ next *link }

func descend(depth int, outer *link) int {
	var slots [10]*link
	slots[depth%10] = outer
	if depth == 0 {
		return 0
	}
	return descend(depth-1, &link{outer}) + len(fmt.Sprint(depth, slots[3] == nil))
}

func main() {
	var group sync.WaitGroup
	sums := make([]int, 8)
	for i := range sums {
		group.Add(1)
		go func(i int) {
			defer group.Done()
			sums[i] = descend(2000+i, nil)
			runtime.GC()
		}(i)
	}
	group.Wait()
	defer func() { fmt.Println(sums, recover()) }()
	var missing *link
	fmt.Println(missing.next)
}
