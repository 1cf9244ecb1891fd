package launcher_test

import (
	"context"
	"fmt"
	"os"

	"github.com/farside/farside/launcher"
)

func ExampleJob_Run() {
	job := launcher.Job{
		Programs:  []launcher.Program{{Ranks: 2, Path: "sh", Args: []string{"-c", "echo one of $FARSIDE_SIZE"}}},
		Stdout:    os.Stdout,
		TagOutput: true,
	}
	if err := job.Run(context.Background()); err != nil {
		fmt.Println(err)
	}
	// Unordered output:
	// [0] one of 2
	// [1] one of 2
}

func ExampleExitStatus() {
	job := launcher.Job{Programs: []launcher.Program{
		{Ranks: 2, Path: "sleep", Args: []string{"1000"}},
		{Ranks: 1, Path: "sh", Args: []string{"-c", "exit 3"}},
	}}
	err := job.Run(context.Background())
	fmt.Println(launcher.ExitStatus(err), err)
	// Output: 3 rank 2 exited with status 3
}

func ExampleJob_Place() {
	hosts, _ := launcher.ParseHosts("a:3,b:1")
	job := launcher.Job{Programs: []launcher.Program{{Path: "./solver"}}, Hosts: hosts, MapBy: launcher.MapRoundRobin}
	fmt.Println(job.Place())
	// Output: [a b a a] <nil>
}
