#!/bin/bash
# Go builds a module and runs its tests, which need preemption by signal and faults turned into panics.
. ./common.sh

printf 'module example.com/sum\ngo 1.19\n' >go.mod
cat >main.go <<'END'
package main

import "fmt"

func sum(n int) (total int) {
	parts := make(chan int)
	for i := 1; i <= n; i++ {
		go func(i int) { parts <- i }(i)
	}
	for i := 0; i < n; i++ {
		total += <-parts
	}
	return
}

func main() { fmt.Println(sum(1000)) }
END
cat >main_test.go <<'END'
package main

import (
	"os/exec"
	"runtime"
	"testing"
)

func TestCollectorStopsABusyLoop(t *testing.T) {
	started := make(chan bool)
	go func() {
		for close(started); ; {
		}
	}()
	<-started
	runtime.GC()
}

func TestNilPointerPanics(t *testing.T) {
	defer func() { _ = recover().(runtime.Error) }()
	var nowhere *int
	t.Fatal(*nowhere)
}

func TestProgram(t *testing.T) {
	if out, err := exec.Command("./sum").Output(); string(out) != "500500\n" {
		t.Fatal(string(out), err)
	}
}
END
go build
go test -v >log
expect 3 grep -c '^--- PASS' log
