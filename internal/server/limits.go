package server

import "time"

// The limits that no flag sets. docs/server.md gives each beside the largest real use.
const (
	maxChoices       = 128
	maxStops         = 64
	maxStopBytes     = 1024
	maxMessages      = 16384
	maxParts         = 1024 // of a message's content, and its calls likewise
	maxTools         = 1024
	maxUnsupported   = 64      // fields that an error names
	maxNotes         = 1024    // lines of the log that are remembered, so as not to repeat them
	leastSlowClients = 16      // requests that may wait for their clients in each direction, however small the queue
	maxHeldScores    = 1 << 23 // log-probabilities that wait for their client

	stallTimeout = 30 * time.Second // for a client to send a request's headers or body, or to take a part of the response
	partBytes    = 64 << 10         // of such a part
	idleTimeout  = 2 * time.Minute
)
