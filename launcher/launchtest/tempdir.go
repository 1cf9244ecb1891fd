package launchtest

import (
	"encoding/json"
	"os"
	"strings"
	"sync"
	"testing"
)

// envDirs carries, to a rank's process, the directories of its test and of that test's parents.
const envDirs = "FARSIDE_TEST_DIRS"

// tempDirs holds each running test's directory, by the test's name.
var tempDirs = struct {
	sync.Mutex
	byTest map[string]string
}{byTest: inheritedDirs()}

func inheritedDirs() map[string]string {
	defer os.Unsetenv(envDirs)
	dirs := make(map[string]string)
	_ = json.Unmarshal([]byte(os.Getenv(envDirs)), &dirs) // it is unset unless this process is a rank
	return dirs
}

// TempDir returns a temporary directory that a test has in common with all ranks of all its jobs, under both [Run]
// and [InProcess]. One job can thus read what an earlier one wrote. t is the test's or a rank's.
// The directory is removed when the test ends. By contrast, t.TempDir makes a new one on every call.
//
// Each process of [Run] repeats what the test does before the call, so let a rank write the files that a job needs.
func TempDir(t testing.TB) string {
	t.Helper()
	for rank, ok := t.(*rankT); ok; rank, ok = t.(*rankT) {
		t = rank.TB // a rank's own cleanups run too early
	}
	tempDirs.Lock()
	defer tempDirs.Unlock()
	name := t.Name()
	if tempDirs.byTest[name] == "" {
		tempDirs.byTest[name] = t.TempDir()
		t.Cleanup(func() {
			tempDirs.Lock()
			defer tempDirs.Unlock()
			delete(tempDirs.byTest, name)
		})
	}
	return tempDirs.byTest[name]
}

// tempDirsEnv is the environment entry that gives a rank's process the same answers from TempDir.
func tempDirsEnv(t testing.TB) string {
	TempDir(t)
	tempDirs.Lock()
	defer tempDirs.Unlock()
	dirs := make(map[string]string)
	for name, dir := range tempDirs.byTest {
		if strings.HasPrefix(t.Name()+"/", name+"/") {
			dirs[name] = dir
		}
	}
	encoded, _ := json.Marshal(dirs) // strings always encode
	return envDirs + "=" + string(encoded)
}
