package memhooks_test

import (
	"fmt"
	"log"
	"syscall"

	"github.com/farside/farside/memhooks"
)

func ExampleCache() {
	hooks := memhooks.New()
	defer hooks.Close()

	var keys int
	cache := memhooks.NewCache(hooks, memhooks.Limits{Bytes: 64 << 20, Entries: 1024},
		func(b []byte) (int, error) {
			keys++
			fmt.Println("register", len(b), "bytes as key", keys)
			return keys, nil
		},
		func(key int) error {
			fmt.Println("deregister key", key)
			return nil
		})

	buf, err := memhooks.Map(-1, 0, 1<<20, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	if err != nil {
		log.Panic(err)
	}
	for _, part := range [][]byte{buf, buf[100:200]} {
		lease, err := cache.Acquire(part)
		if err != nil {
			log.Panic(err)
		}
		fmt.Println("send", len(part), "bytes with key", lease.Value())
		lease.Release()
	}
	fmt.Println("unmap:", memhooks.Unmap(buf))
	fmt.Println("close:", cache.Close())
	// Output:
	// register 1048576 bytes as key 1
	// send 1048576 bytes with key 1
	// send 100 bytes with key 1
	// deregister key 1
	// unmap: <nil>
	// close: <nil>
}

func ExampleHooks_Subscribe() {
	hooks := memhooks.New()
	defer hooks.Close()
	cancel := hooks.Subscribe(func(r memhooks.Range) { fmt.Println("forget", r.Len, "bytes") })
	defer cancel()

	buf := make([]byte, 4096)
	pin := hooks.Pin(buf) // something outside Go may now keep buf's address
	hooks.Release(buf)
	pin.Unpin()
	// Output: forget 4096 bytes
}
