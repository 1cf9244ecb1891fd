package launch

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const chatterLines = 40

func longLine(rank, i int) string { return strings.Repeat(string(rune('a'+rank)), 1+i*i*97) }

func init() {
	// chatter prints long lines in pieces.
	roles["chatter"] = func([]string) {
		rank, _ := strconv.Atoi(os.Getenv("FARSIDE_RANK"))
		for i := range chatterLines {
			line := longLine(rank, i)
			fmt.Print(line[:len(line)/2])
			fmt.Println(line[len(line)/2:])
		}
	}
}

// checkWholeLines is for any placement of six ranks.
func checkWholeLines(t *testing.T, flags ...string) {
	var want []string
	for rank := range 6 {
		for i := range chatterLines {
			want = append(want, longLine(rank, i))
		}
	}
	got := job(t, flags, "-n", "6", role("chatter")).expect(0).lines()
	require.Equal(t, len(want), len(got))
	for i := range want {
		require.True(t, got[i] == want[i], "line %d has %d bytes, not %d of %c", i, len(got[i]), len(want[i]), want[i][0])
	}
}

func checkInputIsCopiedExactly(t *testing.T, flags ...string) {
	data := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	p := job(t, flags, "-n", "3", "cat")
	p.Stdin = strings.NewReader(string(data))
	require.True(t, p.expect(0).stdout.String() == string(data), "the output differs from the input")
}

func checkPrompt(t *testing.T, flags ...string) {
	p := job(t, flags, "-n", "2", sh(`[ $FARSIDE_RANK = 0 ] || exit 0; printf 'name? '; read name; echo "hello $name"`))
	stdin, err := p.StdinPipe()
	require.NoError(t, err)
	p.start().await("the prompt", func() bool { return p.stdout.String() == "name? " })
	fmt.Fprintln(stdin, "world")
	require.Equal(t, "name? hello world\n", p.expect(0).stdout.String())
}

func TestLongLinesStayWhole(t *testing.T)  { t.Parallel(); checkWholeLines(t) }
func TestInputGoesToRankZero(t *testing.T) { t.Parallel(); checkInputIsCopiedExactly(t) }
func TestPromptShowsAtOnce(t *testing.T)   { t.Parallel(); checkPrompt(t) }

func TestTagsAndOutputDirectory(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "new", "logs")
	p := job(t, "-n", "2", "--tag-output", "--output-dir", dir, sh(`echo one; echo oops$FARSIDE_RANK >&2; printf two`))
	require.Equal(t, []string{"[0] one", "[0] two", "[1] one", "[1] two"}, p.expect(0, "[0] oops0\n", "[1] oops1\n").lines())
	for name, want := range map[string]string{"0.out": "one\ntwo", "1.out": "one\ntwo", "1.err": "oops1\n"} {
		got, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		require.Equal(t, want, string(got))
	}
}

func TestAFullDiskFailsTheJob(t *testing.T) {
	t.Parallel()
	command(t, sh(`exec "$@" >/dev/full`), "sh", farside(t), "run", "-n", "2", "echo", "lost").expect(1, "cannot write the job's output", "no space left")
}

func TestAClosedPipeEndsTheJob(t *testing.T) {
	t.Parallel()
	require.Equal(t, []string{"y"}, command(t, sh(`"$@" | head -1`), "sh", farside(t), "run", "-n", "3", "yes").expect(0).lines())
}

func TestAChildMayFinishARanksOutput(t *testing.T) {
	t.Parallel()
	afterTheRank := sh(`(while kill -0 $$ 2>/dev/null; do :; done; echo late) &`)
	require.Equal(t, []string{"late"}, job(t, "-n", "1", afterTheRank).expect(0).lines())
}
