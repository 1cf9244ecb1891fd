package launcher

import (
	"context"

	"github.com/farside/farside/internal/launch/gobuild"
)

// Resolve returns a [Program] path for name. A Go file, a package's directory or an import path is built with the
// go command, into the user's cache directory, where an unchanged program is not linked again. A file that is outside
// any module is built in that of the working directory.
// A file in the working directory that is not also in PATH gets a leading "./". Any other name is returned as it is.
func Resolve(ctx context.Context, name string) (string, error) {
	path, _, err := gobuild.Resolve(ctx, name, nil)
	return path, err
}
