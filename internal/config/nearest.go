package config

import "strings"

// nearest returns the setting, spelled by spell, that a user who wrote name most likely meant.
func nearest(name string, spell func(*setting) string) string {
	const longest = 64 // bounds the quadratic search; every key is far shorter
	name = normalize(name[:min(len(name), longest)])
	best, least := 0, -1
	for i := range table {
		key := normalize(table[i].name)
		cost := 2 * editDistance(name, key)
		if len(name) >= 3 && strings.Contains(key, name) {
			cost = min(cost, 3) // "interface" for tcp.interface: only a one-letter slip is likelier
		}
		if least < 0 || cost < least {
			best, least = i, cost
		}
	}
	return spell(&table[best])
}

// normalize removes the differences between a key and its variable.
func normalize(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' {
			return '.'
		}
		return r
	}, strings.ToLower(strings.TrimPrefix(name, envPrefix)))
}

// editDistance counts the insertions, deletions, replacements and swaps of neighbours that turn a into b.
func editDistance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			replace := old[j]
			if a[i] != b[j] {
				replace++
			}
			row[j+1] = min(replace, old[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
