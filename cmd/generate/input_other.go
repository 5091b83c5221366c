//go:build !unix

package main

import "os"

// holdsData takes it that nobody connects a pipe for nothing.
func holdsData(*os.File) bool { return true }
