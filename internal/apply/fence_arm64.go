package apply

// Fence orders every earlier load and store before every later one.
func Fence()

// FenceLoads orders every earlier load before every later load and store. It follows a get on the direct path,
// which could otherwise read what the target writes once it has seen this rank's next put.
func FenceLoads()
