//go:build unix

package main

import (
	"os"

	"golang.org/x/sys/unix"
)

// holdsData reports whether a read from a pipe would return some bytes at once.
func holdsData(pipe *os.File) bool {
	polled := []unix.PollFd{{Fd: int32(pipe.Fd()), Events: unix.POLLIN}}
	_, err := unix.Poll(polled, 0)
	return err == nil && polled[0].Revents&unix.POLLIN != 0
}
