package apply

// Fence orders every earlier load and store before every later one.
func Fence()
