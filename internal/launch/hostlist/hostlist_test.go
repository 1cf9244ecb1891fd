package hostlist

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"
)

func readText(text string) (List, error) { return read(strings.NewReader(text), "hosts", 1) }

var spellings = []string{
	"n1.a:3\nn1.b:1\n",
	"n1.a slots=3\nn1.b",
	"\ufeff# cluster\r\n\r\n\tn1.a\tslots = 2 # first\r\nn1.b // second\r\nn1.a\r\n",
	"n1.a\rn1.a\rn1.b\rn1.a",
	"n1.a : 3 ifhn=10.0.0.1\nn1.b\u00a0SLOTS=1\n",
	"n1.a 2 all.q@n1.a UNDEFINED\nn1.b 1 all.q@n1.b 0,0:0,1\nn1.a 1 long.q@n1.a <NULL>\n",
	"n1.a:3 slots=3\n\ufeffn1.b cpu=1\n",
}

func TestSpellingsOfOneFile(t *testing.T) {
	all := spellings
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		wide, err := binary.Append(nil, order, utf16.Encode([]rune(spellings[2])))
		require.NoError(t, err)
		all = append(all, string(wide))
	}
	for _, text := range all {
		l, err := readText(text)
		require.NoError(t, err, "%q", text)
		require.Equal(t, []Host{{Name: "n1.a", Slots: 3}, {Name: "n1.b", Slots: 1}}, l.Hosts, "%q", text)
	}
}

func TestAddressesUsersAndLimits(t *testing.T) {
	l, err := Parse("fd00::1,[fd00::2]:2, ann@[fe80::1%eth0]:3,10.0.0.1:4,b user=bob,c max-slots=2,")
	require.NoError(t, err)
	require.Equal(t, []Host{
		{"fd00::1", 1, 0}, {"fd00::2", 2, 0}, {"ann@fe80::1%eth0", 3, 0}, {"10.0.0.1", 4, 0}, {"bob@b", 1, 0}, {"c", 2, 2},
	}, l.Hosts)
}

var mistakes = map[string]string{
	"# nothing\n":                 "hosts names no host",
	"a\n\nb:four\n":               `hosts:3: host b has "four" slots`,
	"a:0":                         `hosts:1: host a has "0" slots`,
	"a:":                          `hosts:1: host a has "" slots`,
	"a\r\nb 4\r\n":                `hosts:2: unexpected "4" after host b`,
	"a many all.q@a UNDEFINED":    `hosts:1: host a has "many" slots`,
	"a,b":                         `hosts:1: "a,b" is not a host name`,
	"a slot=4":                    `hosts:1: host a has the unknown option "slot"`,
	"a:2 slots=4":                 "hosts:1: host a has both 2 and 4 slots",
	"a slots=4 max_slots=2":       "hosts:1: host a has 4 slots but max_slots=2",
	"slots=4":                     `hosts:1: "slots=4" is not a host name`,
	"-oProxyCommand=x":            "is not a host name",
	"a user=-x":                   "is not a host name",
	"a;reboot":                    "is not a host name",
	"a:1048576\nb":                "hosts:2: host b brings the slots over the limit",
	strings.Repeat("a", 1<<13):    "bytes long",
	"a:99999999999999999999999\n": "want a number from 1 to",
}

func TestMistakesGiveTheLine(t *testing.T) {
	for text, want := range mistakes {
		_, err := readText(text)
		require.ErrorContains(t, err, want)
	}
}

func TestDealing(t *testing.T) {
	for _, c := range []struct {
		hosts             string
		n                 int
		block, roundRobin string
	}{
		{"a:2,b:2", 3, "aab", "aba"},
		{"a:3,b,c:2", 6, "aaabcc", "abcaca"},
		{"a:2,b", 7, "aaaaabb", "abaabaa"},
		{"a slots=2 max_slots=3,b", 7, "aaabbbb", "abaabbb"},
	} {
		l, err := Parse(c.hosts)
		require.NoError(t, err)
		for want, deal := range map[string]func(int) ([]string, error){c.block: l.Block, c.roundRobin: l.RoundRobin} {
			placed, err := deal(c.n)
			require.NoError(t, err)
			require.Equal(t, want, strings.Join(placed, ""), c.hosts)
		}
	}
	l, _ := Parse("a slots=1 max_slots=2,b max_slots=1")
	_, err := l.Block(4)
	require.EqualError(t, err, "4 ranks do not fit: the hosts' max_slots add up to 3")
}

// FuzzRead checks that whatever is accepted can be placed, is safe on a command line, and means the same when written back.
func FuzzRead(f *testing.F) {
	for _, text := range spellings {
		f.Add(text)
	}
	for text := range mistakes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		l, err := readText(text)
		if err != nil {
			require.True(t, strings.HasPrefix(err.Error(), "hosts"), err)
			return
		}
		var again strings.Builder
		for _, h := range l.Hosts {
			require.Regexp(t, `^[\w.:][\w.:@%-]*$`, h.Name)
			fmt.Fprintf(&again, "%s slots=%d\n", h.Name, h.Slots)
		}
		same, err := readText(again.String())
		require.NoError(t, err)
		require.Len(t, same.Hosts, len(l.Hosts))
		require.Equal(t, l.Slots(), same.Slots())
		placed, err := l.RoundRobin(min(l.Slots(), 100))
		require.NoError(t, err)
		require.Len(t, placed, min(l.Slots(), 100))
	})
}
