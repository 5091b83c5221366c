package record

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/internal/fileio/journal"
	"github.com/lockstep/lockstep/internal/toolcall"
)

// FinishAborted is the reason of a completion that the server gave up part way, as when its client left.
const FinishAborted engine.Finish = "aborted"

// Served says which request a record answers.
type Served struct {
	Route  string    `json:"route"`
	Choice int       `json:"choice"`
	Time   time.Time `json:"time"` // of the request's arrival
}

// A Call is one that a completion made to a tool.
type Call struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

// ReadCalls returns the calls in a completion's text, without their ids.
func ReadCalls(plan *toolcall.Plan, text string) (calls []Call) {
	var arguments strings.Builder
	reader := plan.NewReader(func(p toolcall.Piece) {
		if p.Name != "" {
			calls = append(calls, Call{Name: p.Name})
			arguments.Reset()
		} else if p.Arguments != "" {
			arguments.WriteString(p.Arguments)
			calls[len(calls)-1].Arguments = arguments.String()
		}
	})
	reader.Add(text)
	reader.Close()
	return calls
}

// SetRequest is the inverse of [Config.Request].
func (c *Config) SetRequest(r engine.Request) {
	c.SetSampling(r.Sampling)
	c.Sample, c.MaxTokens, c.Stop, c.IgnoreEOS = r.Sample, cmp.Or(r.MaxTokens, NoLimit), r.Stop, r.IgnoreEOS
	c.SplitReasoning, c.Generated = r.SplitReasoning, r.Generated
}

// OpenLog opens the file to which a server appends its records. They hold every prompt, so only its owner may read it.
func OpenLog(path string, warn func(format string, args ...any)) (*journal.Journal, error) {
	const private = 0o600
	j, err := journal.Open(path, private, recordStart)
	if err != nil {
		return nil, err
	}
	var info os.FileInfo
	removed, err := j.Mend()
	if err == nil {
		info, err = os.Stat(path)
	}
	if err == nil && info.Mode().Perm()&^0o700 != 0 && runtime.GOOS != "windows" { // where a file has its folder's rights
		if err = os.Chmod(path, private); err == nil {
			warn("others could read %s, and now only its owner can", path)
		}
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot add to %s: %w", path, err), j.Close())
	} else if removed > 0 {
		warn("removed the last %d bytes of %s, which a crash left of a record", removed, path)
	}
	return j, nil
}
