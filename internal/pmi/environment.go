package pmi

// The variables through which a launcher tells a process who it is.
const (
	EnvFD   = "PMI_FD"
	EnvRank = "PMI_RANK"
	EnvSize = "PMI_SIZE"

	// EnvSocket holds the inode of the socket at EnvFD if the server behind it speaks the extension.
	// A variable reaches processes that the descriptor does not, so the inode is what proves it.
	EnvSocket = "FARSIDE_JOB_SOCKET"
)
