// What Go's runtime asks of a kernel: preemption by signal, faults as panics, its poller, timers and children.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

func recovered() (problem any) {
	defer func() { problem = recover() }()
	var nowhere *int
	return *nowhere
}

func main() {
	if len(os.Args) > 1 {
		fmt.Print("child")
		return
	}
	go func() {
		for {
		}
	}()
	time.Sleep(time.Millisecond)
	runtime.GC()
	fmt.Println(recovered())

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	syscall.Kill(os.Getpid(), syscall.SIGUSR1)
	fmt.Println(<-signals)

	reader, writer, _ := os.Pipe()
	reader.SetDeadline(time.Now().Add(time.Millisecond))
	_, err := reader.Read(make([]byte, 1))
	fmt.Println(os.IsTimeout(err), writer.Close())

	output, err := exec.Command(os.Args[0], "child").Output()
	fmt.Println(string(output), err)
}
