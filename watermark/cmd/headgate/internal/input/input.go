// Package input reads the files that an operator names, within limits of size and time.
// Its errors leave out the path, which the caller has.
package input

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// timeLimit bounds the reading of one file, which may be a pipe that nobody writes to.
	timeLimit = 5 * time.Second
	// maxFolderEntries bounds a folder. A system's folder of CAs has a few hundred.
	maxFolderEntries = 5000
)

// Megabytes is a limit on size.
type Megabytes int64

func (m Megabytes) bytes() int64 { return int64(m) << 20 }

// Check returns an error if a size in bytes is above the limit.
func (m Megabytes) Check(size int64) error {
	if size > m.bytes() {
		return fmt.Errorf("it is larger than the limit of %d MB: check that it is the right one", m)
	}
	return nil
}

// File returns the content of a file or of a pipe.
func File(path string, limit Megabytes) ([]byte, error) {
	return InTime(func() ([]byte, error) { return readFile(path, limit) })
}

// FileOrFolder is like [File], but joins a folder's files. The limit is for all of them together.
// A file with a byte order mark comes as UTF-8 without it, and any other as it is.
func FileOrFolder(path string, limit Megabytes) ([]byte, error) {
	return InTime(func() ([]byte, error) {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			return readFolder(path, limit)
		}
		return readUnmarked(path, limit)
	})
}

// InTime bounds the reading or decoding of a file. Work that it gives up ends with the process.
func InTime[T any](read func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := read()
		done <- outcome{value, err}
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-time.After(timeLimit):
		var none T
		return none, fmt.Errorf("reading it takes longer than the limit of %s: check that it is the right file", timeLimit)
	}
}

func readFile(path string, limit Megabytes) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	// A plain file is refused unread. A pipe or a device has no size, so the reading is bounded too.
	if info, err := file.Stat(); err == nil && info.Size() > limit.bytes() {
		return nil, limit.Check(info.Size())
	}
	content, err := io.ReadAll(io.LimitReader(file, limit.bytes()+1))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	return content, limit.Check(int64(len(content)))
}

// readUnmarked reads a file, and decodes it by its byte order mark if it has one.
func readUnmarked(path string, limit Megabytes) ([]byte, error) {
	raw, err := readFile(path, limit)
	if err != nil {
		return nil, err
	}
	content, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	return content, err
}

// readFolder leaves out what is no plain file or can't be read, such as a pipe or a dangling link.
func readFolder(path string, limit Megabytes) ([]byte, error) {
	folder, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = folder.Close() }()
	names, err := folder.Readdirnames(maxFolderEntries + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, errors.Unwrap(err)
	}
	if len(names) > maxFolderEntries {
		return nil, fmt.Errorf("it has more than the limit of %d files: check that it is the right folder", maxFolderEntries)
	}
	slices.Sort(names)

	var joined []byte
	for _, name := range names {
		file := filepath.Join(path, name)
		info, err := os.Stat(file)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		if err := limit.Check(int64(len(joined)) + info.Size()); err != nil {
			return nil, err
		}
		if content, err := readUnmarked(file, limit); err == nil {
			joined = append(joined, content...)
			joined = append(joined, '\n')
		}
	}
	return joined, nil
}
