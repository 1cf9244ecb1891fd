package main

import (
	"encoding/xml"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheManualsChartShowsItsTable(t *testing.T) {
	page, err := os.ReadFile("../../docs/performance.md")
	require.NoError(t, err)
	chart, err := os.ReadFile("../../docs/performance.svg")
	require.NoError(t, err)
	rows, err := parse(string(page))
	require.NoError(t, err)
	require.Equal(t, draw(rows), string(chart), "run: go run ./bench/chart <docs/performance.md >docs/performance.svg")
}

func TestANameStaysText(t *testing.T) {
	rows, err := parse("| shm | `<a>&b` | 1 ns | 2 µs | mpich | 2,000 | |\r\n")
	require.NoError(t, err)
	require.Equal(t, []row{{"shm", "<a>&b", 2000}}, rows)
	var svg struct {
		Text []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal([]byte(draw(rows)), &svg))
	require.Contains(t, svg.Text, "<a>&b")
}

func FuzzParse(f *testing.F) {
	f.Add("| shm | `put8` | 1 ns | 2 ns | mpich | 2 | |\n")
	f.Add("| shm | `put8` | 1 ns | 2 ns | mpich | NaN | |\n")
	f.Fuzz(func(t *testing.T, page string) {
		rows, err := parse(page)
		require.Equal(t, err == nil, len(rows) > 0)
		for _, r := range rows {
			require.Positive(t, r.ratio)
		}
	})
}
