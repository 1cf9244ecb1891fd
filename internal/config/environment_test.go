package config

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOtherToolsVariablesAreNoSettings(t *testing.T) {
	for _, entry := range strings.Fields(`ROOT=/opt HOME=/opt DIR=/opt VERSION=1.0 INCLUDE_DIRS=/opt LIBDIR=/opt VERSION_MAJOR=1
		PATH_modshare=/opt:1 LOCAL_RANK=1 LOCAL_SIZE=2 SERVICE_HOST=10.0.0.1 WORKER_SERVICE_PORT_SSH=22 PORT=tcp://10.0.0.1:22
		PORT_22_TCP_ADDR=10.0.0.1 VERBS_PORT=tcp://10.0.0.1:22`) {
		assert.Empty(t, load(t, nil, envPrefix+entry).Unused(), entry)
	}
	for _, name := range strings.Fields("HOTS HOSTS TRACE_DIR TRANSPORT TCP_PORT PORT LOG_PATH _") {
		_, err := Load(nil, []string{envPrefix + name + "=1"})
		assert.ErrorContains(t, err, "the nearest is", name)
	}
}
