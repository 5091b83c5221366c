package record

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/lockstep/lockstep/internal/fileio/journal"
	"github.com/lockstep/lockstep/internal/fileio/textfile"
)

// A Place says which job a record is from, and where in it. With the record's model and config, that is all that decides a result.
type Place struct {
	InputSHA256 string `json:"input_sha256"`
	Seed        uint64 `json:"seed"` // of the lines that have none
	Samples     int    `json:"samples"`
	Top         int    `json:"top"`
	Vote        bool   `json:"vote"`
	Index       int    `json:"index"` // among the job's results, from 0
}

// A Failure stands in a job's results for a record that could not be made.
type Failure struct {
	Line   int             `json:"line"`
	ID     json.RawMessage `json:"id,omitempty"`
	Sample *uint32         `json:"sample,omitempty"` // if there are several
	Error  string          `json:"error"`
}

// How the lines of records and failures begin.
const recordStart, failureStart = `{"format":`, `{"line":`

// A Store is the file of a job's results. They are appended as they end, and put in order once all have.
type Store struct {
	*journal.Journal
	path     string
	records  []Record
	failures int
}

// OpenStore reads what earlier runs have left in a file, if there is one. It changes nothing in it.
func OpenStore(path string) (*Store, error) {
	j, err := journal.Open(path, 0o666, recordStart, failureStart)
	if err != nil {
		return nil, err
	}
	s := &Store{Journal: j, path: path}
	text, err := j.Read()
	if err == nil {
		s.records, s.failures, err = Parse(text)
	}
	switch {
	case errors.As(err, new(*fs.PathError)):
	case err != nil && len(s.records)+s.failures == 0:
		return nil, errors.Join(fmt.Errorf("cannot add to %s: it holds something else (%w); name another file", path, err), j.Close())
	case err != nil:
	case slices.ContainsFunc(s.records, func(r Record) bool { return r.Job == nil }):
		err = errors.New("it holds a record that is from no job")
	default:
		err = textfile.EachJSON(text, checkFields)
	}
	if err != nil {
		return nil, errors.Join(s.refuse(err), j.Close())
	}
	return s, nil
}

// checkFields refuses a result with a field that a person or a later release added, since the file will be written again.
func checkFields(value []byte) error {
	strictly := func(data []byte) *json.Decoder {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.DisallowUnknownFields()
		return decoder
	}
	var r struct {
		Record
		Config json.RawMessage `json:"config"` // whose own method is not strict
	}
	err := strictly(value).Decode(&r)
	if r.Format == 0 {
		err = strictly(value).Decode(new(Failure))
	} else if err == nil && r.Config != nil {
		err = decode(strictly(r.Config), new(Config))
	}
	if err != nil {
		return fmt.Errorf("%w, which would be lost", textfile.Reword(err))
	}
	return nil
}

func (s *Store) refuse(why error) error {
	return fmt.Errorf("cannot carry on %s: %w; name another file, or delete it to start again", s.path, why)
}

// First returns the first of the records, or nil if the job has not begun.
func (s *Store) First() *Record {
	if len(s.records) == 0 {
		return nil
	}
	return &s.records[0]
}

// Resume returns the stored records by their index, if all are from a job of n results, whose records start out as blank gives them.
// It takes the failures out of the file, so that they are tried again.
func (s *Store) Resume(n int, blank func(index int) Record) (map[int]*Record, error) {
	kept, values := map[int]*Record{}, []any{}
	for i := range s.records {
		r := &s.records[i]
		if err := r.sameJob(blank(min(max(r.Job.Index, 0), n-1))); err != nil {
			return nil, s.refuse(err)
		}
		kept[r.Job.Index], values = r, append(values, r)
	}
	if s.failures == 0 {
		if _, err := s.Mend(); !errors.Is(err, journal.ErrForeign) { // as an editor or a formatter may leave it
			return kept, err
		}
	}
	return kept, s.Replace(values)
}

// sameJob says why a record cannot stand for the one that would be made now, if it cannot.
func (r *Record) sameJob(now Record) error {
	switch {
	case r.Model.SHA256 != now.Model.SHA256:
		return fmt.Errorf("it is from another model, %.200q", r.Model.Path)
	case r.Job.InputSHA256 != now.Job.InputSHA256:
		return errors.New("it is from another input")
	}
	before := r.Engine
	before.Version, before.Device = now.Engine.Version, now.Engine.Device
	return cmp.Or(sameFields(r.Job, now.Job), sameFields(r.Config, now.Config), sameFields(before, now.Engine))
}

// sameFields names the first field of JSON in which two structs differ.
func sameFields(before, now any) error {
	var fields [2]map[string]json.RawMessage
	for i, value := range []any{before, now} {
		data, err := json.Marshal(value)
		data = bytes.ReplaceAll(data, []byte(`\ufffd`), []byte("\ufffd")) // a byte that is no character is read back as that one
		if err := cmp.Or(err, json.Unmarshal(data, &fields[i])); err != nil {
			return err
		}
	}
	for _, name := range append(slices.Sorted(maps.Keys(fields[0])), slices.Sorted(maps.Keys(fields[1]))...) {
		if was, is := string(fields[0][name]), string(fields[1][name]); was != is {
			return fmt.Errorf("it is from other settings: %s was %.80s, and is now %.80s", name, cmp.Or(was, "not set"), cmp.Or(is, "not set"))
		}
	}
	return nil
}
