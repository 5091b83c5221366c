package hub

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/lockstep/lockstep/internal/atomicfile"
)

// download fetches a file to dst, unless it is there. The caller holds the cache's lock.
//
// The bytes collect in a file named for their checksum, so a later run carries on with them only if they are the start
// of the same content.
func (j *job) download(ctx context.Context, f file, dst string) error {
	if exists(dst) {
		return nil
	}
	sum := cmp.Or(f.LFS.SHA256, f.Blob)
	if strings.HasPrefix(sum, "*") {
		return j.client.noAccess("its checksums are hidden")
	} else if !hexDigest.MatchString(sum) || f.Size < 0 {
		return j.client.notAHub()
	}
	name := j.cache.partial(sum + ".part")
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	out, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	defer out.Close()
	task := "downloading " + notInWord.ReplaceAllString(filepath.Base(f.Path), "-")
	p := &part{file: f, out: out, report: func(done int64) { j.report(task, done, f.Size) }}
	if err := p.resume(ctx); err != nil {
		return err
	}
	address := j.client.endpoint.JoinPath(j.repo, "resolve", j.listing.commit, escapePath(f.Path))
	for resumed := p.size > 0; ; resumed = false {
		if err := p.complete(ctx, j.client, address); err != nil {
			return err
		}
		if hex.EncodeToString(p.hash.Sum(nil)) == sum {
			return atomicfile.Commit(out, dst)
		}
		if err := p.restart(); err != nil {
			return err
		}
		if !resumed { // otherwise the bytes from the earlier run may be the bad ones
			return fmt.Errorf("%q arrived with the wrong checksum and was discarded; run this again, "+
				"and if that fails too, check HF_ENDPOINT and any proxy", f.Path)
		}
	}
}

func escapePath(path string) string { return strings.ReplaceAll(url.PathEscape(path), "%2F", "/") }

// A part is the start of a file, and its hash so far.
type part struct {
	file   file
	out    *os.File
	size   int64
	hash   hash.Hash
	report func(done int64)
}

func (p *part) resetHash() {
	p.size, p.hash = 0, sha256.New()
	if p.file.LFS.SHA256 == "" {
		p.hash = sha1.New()
		fmt.Fprintf(p.hash, "blob %d\x00", p.file.Size) // Git hashes this header too
	}
}

// resume hashes what an earlier run left.
func (p *part) resume(ctx context.Context) error {
	p.resetHash()
	for ctx.Err() == nil {
		n, err := io.CopyN(p.hash, p.out, 16<<20)
		if p.size += n; errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (p *part) restart() error {
	p.resetHash()
	if err := p.out.Truncate(0); err != nil {
		return err
	}
	_, err := p.out.Seek(0, io.SeekStart)
	return err
}

// complete fetches the rest, through dropped connections.
func (p *part) complete(ctx context.Context, c *client, address *url.URL) error {
	furthest := p.size
	return c.retry(ctx, func() (advanced bool, err error) {
		if p.size >= p.file.Size {
			return false, nil
		}
		err = c.get(ctx, address, p.size, p.receive)
		advanced, furthest = p.size > furthest, max(furthest, p.size)
		return advanced, err
	})
}

func (p *part) receive(resp *http.Response) error {
	if resp.StatusCode == http.StatusOK { // the server ignores ranges
		if err := p.restart(); err != nil {
			return err
		}
	} else if !strings.HasPrefix(resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", p.size)) {
		return cmp.Or(p.restart(), error(transient{errors.New("another part of the file came than was asked for")}))
	}
	p.report(p.size)
	_, err := io.CopyN(p, resp.Body, p.file.Size-p.size)
	if errors.Is(err, io.EOF) {
		return transient{errors.New("the file ended early")}
	}
	return err
}

func (p *part) Write(b []byte) (int, error) {
	n, err := p.out.Write(b)
	p.hash.Write(b[:n])
	p.size += int64(n)
	p.report(p.size)
	return n, err
}
