package house

import (
	"archive/zip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/rig"
)

// These tests install the commit at HEAD as a user would, with no network: the dependencies come
// from this machine's module cache.

func userEnvironment(t *testing.T, proxies ...string) []string {
	rig.OnRequest(t, "install")
	copied := t.TempDir() // since downloading adds to go.sum
	run(t, root, nil, "cp", "go.mod", "go.sum", copied)
	run(t, copied, nil, "go", "mod", "download", "all")
	cache := strings.TrimSpace(run(t, root, nil, "go", "env", "GOMODCACHE"))
	return []string{
		"GOPROXY=" + strings.Join(append(proxies, "file://"+cache+"/cache/download"), ","),
		"GOMODCACHE=" + t.TempDir(), "GOBIN=" + t.TempDir(), "GOFLAGS=-modcacherw", "GONOSUMDB=*",
	}
}

func TestInstallFromGit(t *testing.T) {
	checkout, err := filepath.Abs(root)
	require.NoError(t, err)
	env := append(userEnvironment(t), "GONOPROXY="+module, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+checkout+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	installAndRun(t, env, strings.TrimSpace(run(t, root, nil, "git", "rev-parse", "HEAD")))
}

func TestInstallFromAModuleArchive(t *testing.T) {
	const version = "v0.1.0"
	proxy := t.TempDir()
	env := userEnvironment(t, "file://"+proxy)
	versions := filepath.Join(proxy, module, "@v")
	require.NoError(t, os.MkdirAll(versions, 0o755))
	for name, text := range map[string]string{
		"list": version, version + ".info": `{"Version":"` + version + `"}`, version + ".mod": run(t, root, nil, "git", "show", "HEAD:go.mod"),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(versions, name), []byte(text), 0o644))
	}
	archive := run(t, root, nil, "git", "archive", "--format=zip", "--prefix="+module+"@"+version+"/", "HEAD", ".", ":!examples/mpibinding")
	writeFilesOnly(t, filepath.Join(versions, version+".zip"), archive)
	installAndRun(t, env, version)
}

// writeFilesOnly copies an archive without its directories, which a module's may not list.
func writeFilesOnly(t *testing.T, path, archive string) {
	from, err := zip.NewReader(strings.NewReader(archive), int64(len(archive)))
	require.NoError(t, err)
	file, err := os.Create(path)
	require.NoError(t, err)
	to := zip.NewWriter(file)
	for _, entry := range from.File {
		if !entry.FileInfo().IsDir() {
			require.NoError(t, to.Copy(entry))
		}
	}
	require.NoError(t, to.Close())
	require.NoError(t, file.Close())
}

func installAndRun(t *testing.T, env []string, version string) {
	dir := t.TempDir()
	hello, err := os.ReadFile(root + "/examples/hello/main.go")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), hello, 0o644))

	run(t, dir, env, "go", "install", module+"/cmd/farside@"+version)
	run(t, dir, env, "go", "mod", "init", "example.org/app")
	run(t, dir, env, "go", "get", module+"/shmem@"+version)
	run(t, dir, env, "go", "build", "-o", "app", ".")
	farside := filepath.Join(strings.TrimSpace(run(t, dir, env, "go", "env", "GOBIN")), "farside")
	assert.Equal(t, 3, strings.Count(run(t, dir, env, farside, "run", "-n", "3", "./app"), "\n"))

	linked := run(t, dir, env, "go", "version", "-m", "app")
	assert.Contains(t, linked, module)
	assert.NotContains(t, linked, "cobra")
	assert.NotContains(t, linked, "ebpf")

	if !testing.Short() {
		runCPrograms(t, dir, env, farside)
	}
}

// runCPrograms has the installed command build its libraries, from the sources that it carries, into an empty cache.
func runCPrograms(t *testing.T, dir string, env []string, farside string) {
	source, err := filepath.Abs(root + "/tests/mpi/testdata/ring.c")
	require.NoError(t, err)
	run(t, dir, nil, "mpicc.mpich", "-o", "ring", source)
	env = append(env, "GOCACHE="+strings.TrimSpace(run(t, dir, nil, "go", "env", "GOCACHE")), "XDG_CACHE_HOME="+t.TempDir(), "MPICC=mpicc.mpich")
	out := run(t, dir, env, "unshare", "--net", "--uts", "sh", "-c", `hostname localhost && ip link set lo up && exec "$@"`, "sh",
		"timeout", "5m", "mpiexec.mpich", "-n", "2", farside, "mpi", "./ring")
	assert.Equal(t, 2, strings.Count(out, "ok"), out)

	source, err = filepath.Abs(root + "/tests/capi/testdata/teams.c")
	require.NoError(t, err)
	run(t, dir, env, farside, "cc", "-o", "teams", source)
	assert.Equal(t, "ok\nok\n", run(t, dir, env, farside, "run", "-n", "2", "--timeout", "2m", "./teams"))
}
