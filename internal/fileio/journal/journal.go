// Package journal appends lines of JSON to a file, so that a crash or a full disk costs at most the line that was being written.
package journal

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gofrs/flock"

	"github.com/lockstep/lockstep/internal/fileio/atomicfile"
	"github.com/lockstep/lockstep/internal/fileio/textfile"
)

// ErrForeign says that a file does not start or end as a journal does.
var ErrForeign = errors.New("it holds something else, or was saved in another form")

// A Journal is a file that no other process appends to. It is safe for concurrent use.
type Journal struct {
	path    string
	mode    fs.FileMode
	lock    *flock.Flock
	whole   int64 // bytes that Open found, less the torn ones
	torn    int64 // bytes that a crash left after those
	open    bool  // the last line lacks only its line end
	foreign bool

	mu     sync.Mutex
	broken error // why nothing more may be appended
}

// Open locks a file, which it makes if need be. Its lines are to begin with one of starts. Call [Journal.Mend] or [Journal.Replace]
// before appending.
func Open(path string, mode fs.FileMode, starts ...string) (_ *Journal, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("cannot write %s: it is a folder or a device; name a file", path)
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, mode)
	if err != nil {
		return nil, err
	}
	_ = f.Close() // nothing was written
	j := &Journal{mode: mode}
	if j.path, err = filepath.EvalSymlinks(path); err != nil {
		return nil, err
	}
	if j.lock, err = lock(j.path + ".lock"); err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, err)
	}
	if err := j.measure(starts); err != nil {
		j.unlock()
		return nil, fmt.Errorf("cannot add to %s: %w", path, err)
	}
	return j, nil
}

// lock uses a file of its own, since the journal's may be replaced. The system releases the lock of a process that dies.
func lock(path string) (*flock.Flock, error) {
	l := flock.New(path)
	locked, err := l.TryLock()
	if err != nil {
		return nil, err
	}
	held, _ := l.Stat()
	if named, _ := os.Stat(path); !locked || !os.SameFile(held, named) { // or its holder has only just removed it
		return nil, errors.Join(errors.New("another process is writing it"), l.Close())
	}
	return l, nil
}

// unlock may leave the lock's file behind, which does no harm.
func (j *Journal) unlock() {
	err := os.Remove(j.lock.Path())
	_ = j.lock.Close()
	if err != nil { // Windows removes no open file
		_ = os.Remove(j.lock.Path())
	}
}

// measure finds where the whole lines end. Only the start of one value counts as torn, since a crash leaves nothing else.
func (j *Journal) measure(starts []string) error {
	f, err := os.Open(j.path)
	if err != nil {
		return err
	}
	defer f.Close()
	fits := func(line []byte) bool {
		return slices.ContainsFunc(starts, func(start string) bool {
			n := min(len(line), len(start))
			return string(line[:n]) == start[:n]
		})
	}
	const glance = 4096
	head, err := io.ReadAll(io.LimitReader(f, glance))
	if err != nil {
		return err
	}
	size, err := f.Seek(0, io.SeekEnd)
	if j.whole, j.foreign = size, !fits(head); err != nil || j.foreign {
		return err
	}
	var tail []byte
	for n := int64(glance); int64(len(tail)) < size && !bytes.Contains(tail, []byte("\n")); n *= 2 {
		tail = make([]byte, min(n, size))
		if _, err := f.ReadAt(tail, size-int64(len(tail))); err != nil {
			return err
		}
	}
	tail = tail[bytes.LastIndexByte(tail, '\n')+1:]
	line := bytes.TrimRight(tail, "\x00") // a power cut can leave zeros
	switch err := json.NewDecoder(bytes.NewReader(line)).Decode(new(json.RawMessage)); {
	case fits(line) && json.Valid(line):
		j.open, j.torn = true, int64(len(tail)-len(line))
	case fits(line) && (len(line) == 0 || errors.Is(err, io.ErrUnexpectedEOF)):
		j.torn = int64(len(tail))
	default:
		j.foreign = true
	}
	j.whole -= j.torn
	return nil
}

// Read returns the text that Open found, however it was saved, less what a crash left of a last line.
func (j *Journal) Read() (string, error) {
	f, err := os.Open(j.path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return textfile.Read(io.LimitReader(f, j.whole), filepath.Base(j.path), textfile.NoLimit)
}

// Mend removes what a crash left of a last line, and returns how many bytes that was. It leaves a file as it is if the first or
// the last line is not the journal's, so that one which was named by mistake comes to no harm, and returns [ErrForeign].
func (j *Journal) Mend() (removed int64, err error) {
	if j.foreign {
		return 0, ErrForeign
	} else if j.torn > 0 {
		err = os.Truncate(j.path, j.whole)
	}
	if err == nil && j.open {
		err = j.append([]byte("\n"), false)
	}
	return j.torn, err
}

// Append adds a value as one line, or fails and adds nothing. The line then outlasts this process, and with durable a power cut too.
func (j *Journal) Append(value any, durable bool) error {
	var line bytes.Buffer
	if err := encode(&line, value); err != nil {
		return err
	}
	return j.append(line.Bytes(), durable)
}

func encode(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func (j *Journal) append(line []byte, durable bool) error {
	// Opened each time, so that no line goes to a file that has been moved away or deleted.
	f, err := os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, j.mode)
	if err != nil {
		return err
	}
	if err = j.write(f, line); err == nil && durable {
		err = f.Sync() // outside the mutex, so that one flush serves many lines
	}
	return cmp.Or(err, f.Close())
}

func (j *Journal) write(f *os.File, line []byte) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	before, err := f.Stat()
	if err = cmp.Or(j.broken, err); err != nil {
		return err
	}
	n, err := f.Write(line)
	if err != nil && n > 0 && os.Truncate(j.path, before.Size()) != nil {
		j.broken = err // the next line would be joined to this part of one
	}
	return err
}

// Replace makes the file hold just these values, or fails and leaves it as it is.
func (j *Journal) Replace(values []any) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return atomicfile.Write(j.path, func(w io.Writer) error {
		for _, value := range values {
			if err := encode(w, value); err != nil {
				return err
			}
		}
		return nil
	})
}

// Close puts the lines on the disk, and lets another process have the file.
func (j *Journal) Close() error {
	defer j.unlock()
	j.mu.Lock()
	defer j.mu.Unlock()
	j.broken = fs.ErrClosed
	f, err := os.OpenFile(j.path, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) { // it has been moved away
		return nil
	} else if err != nil {
		return err
	}
	return cmp.Or(f.Sync(), f.Close())
}
