package configcmd

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/drivers"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

const (
	journalFormat = "belay.sh/config-journal"
	// journalVersion rises when an older release would misread the file. Every release reads all earlier versions.
	journalVersion  = 1
	maxJournalBytes = 128 << 20
)

// journalHeader is the part of a journal that every version shares.
type journalHeader struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
}

// journalContent is the journal's file format.
type journalContent struct {
	journalHeader
	Driver      string     `json:"driver"`
	Connection  connection `json:"connection"`
	Transaction txn.Record `json:"transaction"`
}

// journal is a journal file that this process has locked.
type journal struct {
	path    string
	content journalContent
	notes   *term.Printer
	unlock  func()
}

func openJournal(app *command.App, path string) (*journal, error) {
	if path == "" {
		return nil, errors.New("--journal FILE is needed: it is what a rollback after a crash works from")
	}
	if real, err := filepath.EvalSymlinks(path); err == nil {
		path = real
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("--journal: %s is not a regular file", path)
	}
	unlock, err := lock(path + ".lock")
	if errors.Is(err, errLocked) {
		return nil, fmt.Errorf("%s is in use by another belay config", path)
	}
	if err != nil {
		return nil, fmt.Errorf("--journal: %w", err)
	}
	return &journal{path: path, notes: term.New(app.Err), unlock: unlock}, nil
}

var errLocked = errors.New("locked")

// load reads the file. An empty one counts as missing, since that is what mktemp leaves.
func (j *journal) load() (drivers.Kind, error) {
	text, err := readText(j.path, maxJournalBytes)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(bytes.TrimSpace(text)) == 0 {
		return drivers.Kind{}, missingJournal(j.path)
	}
	if err != nil {
		return drivers.Kind{}, err
	}
	var header journalHeader
	switch err := json.Unmarshal(text, &header); {
	case err != nil:
		return drivers.Kind{}, fmt.Errorf("%s is damaged, or is not a journal of belay config: %w", j.path, err)
	case header.Format != journalFormat || header.Version < 1:
		return drivers.Kind{}, fmt.Errorf("%s is not a journal of belay config", j.path)
	case header.Version > journalVersion:
		return drivers.Kind{}, fmt.Errorf("%s has version %d, and this belay reads up to %d: use a newer one", j.path, header.Version, journalVersion)
	}
	kind, err := j.decode(text)
	if err != nil {
		return kind, fmt.Errorf("%s is damaged: %w", j.path, err)
	}
	return kind, nil
}

func (j *journal) decode(text []byte) (drivers.Kind, error) {
	if err := json.Unmarshal(text, &j.content); err != nil {
		return drivers.Kind{}, err
	}
	kind, err := drivers.Named(j.content.Driver)
	if err != nil {
		return kind, err
	}
	return kind, liveconfig.CheckStored(kind, j.content.Transaction)
}

type missingJournal string

func (m missingJournal) Error() string {
	return fmt.Sprintf("there is no journal in %s: an apply that did not write one has changed nothing", string(m))
}

// makeRoom sets a finished transaction aside. Left in place, it would pass for the
// next one if that were killed before its first save.
func (j *journal) makeRoom() error {
	_, err := j.load()
	if _, missing := errors.AsType[missingJournal](err); missing {
		return nil
	}
	if err != nil {
		return fmt.Errorf("%w; it was left as it is", err)
	}
	if phase := j.content.Transaction.Phase; phase.Open() {
		return command.Exit(command.ExitDegraded, fmt.Errorf(
			"%s holds a transaction that is %s, so nothing new is applied: run belay config resume, or belay config abandon", j.path, phase))
	}
	return os.Rename(j.path, j.path+".previous")
}

// Save replaces the file in one step, and returns once the new one is on disk.
func (j *journal) Save(_ context.Context, record txn.Record) error {
	if record.Phase == txn.RollingBack && j.content.Transaction.Phase != txn.RollingBack {
		j.notes.Linef("Rolling back: %s", record.Cause)
	}
	j.content.journalHeader, j.content.Transaction = journalHeader{journalFormat, journalVersion}, record
	draft, err := os.CreateTemp(filepath.Dir(j.path), filepath.Base(j.path)+".*.tmp")
	if err != nil {
		return err
	}
	if err = errors.Join(command.WriteJSON(draft, j.content), draft.Sync(), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), j.path)
	}
	if err != nil {
		_ = os.Remove(draft.Name())
		return err
	}
	return syncDir(filepath.Dir(j.path))
}
