package main

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
)

// store is a dependency's own record of finished work: a file to which it
// appends each payment's ID, on a line, once it is done with the payment. Every
// question reads the file anew, and none involves Kafka.
type store struct{ path string }

func (s *store) add(id int) error {
	file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintln(file, id); err != nil {
		_ = file.Close()
		return err
	}
	return file.Close()
}

// ids returns the finished payments. A line still being written is not one.
func (s *store) ids() (map[int]bool, error) {
	content, err := os.ReadFile(s.path)
	if err != nil {
		return nil, err
	}
	ids := map[int]bool{}
	for line := range bytes.Lines(content) {
		digits, complete := bytes.CutSuffix(line, []byte("\n"))
		if !complete {
			break
		}
		id, err := strconv.Atoi(string(digits))
		if err != nil {
			return nil, fmt.Errorf("reading the dependency's store: %w", err)
		}
		ids[id] = true
	}
	return ids, nil
}

func (s *store) count() (int, error) {
	ids, err := s.ids()
	return len(ids), err
}
