//go:build !amd64 || race

package apply

func copyVector(_, _ []byte) bool { return false }

func combineVector(_ Op, _ Type, _, _, _ []byte) int { return 0 }

func combineRows(_ Op, _ Type, _ []byte, _ Run, _ []byte) bool { return false }
