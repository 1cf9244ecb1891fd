// Package threads has a test for each row of the table in docs/threads.md.
package threads
