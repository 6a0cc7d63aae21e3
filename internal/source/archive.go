package source

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/belay-sh/belay/internal/snapshot"
)

// Archive writes objects as a Kubernetes List in JSON, one to a line, with only the fields that Belay reads.
type Archive struct {
	// Objects counts what has been written.
	Objects int

	out   *bufio.Writer
	about archiveCover
	err   error
}

// archiveCover lets a reader tell a kind that had no objects from one that was not looked for.
type archiveCover struct {
	Taken time.Time       `json:"taken"`
	Kinds []snapshot.Kind `json:"kinds"`
}

// NewArchive starts an archive of a cluster as it is at the given time. Put it in a Request, then close it.
func NewArchive(out io.Writer, taken time.Time) *Archive {
	a := &Archive{out: bufio.NewWriter(out), about: archiveCover{Taken: taken.UTC().Truncate(time.Second)}}
	a.write(`{"apiVersion":"v1","kind":"List","items":[`, nil)
	return a
}

func (a *Archive) add(d decoded) {
	separator := ",\n"
	if a.Objects++; a.Objects == 1 {
		separator = "\n"
	}
	// The Go type would lose an empty list in a NodePool, which changes its hash or the meaning of a budget. Its CRD
	// leaves no room for a secret. A PDB has no CRD to prune it, and a LiveConfig holds a database's settings.
	if m := d.manifest; m != nil && m.Kind != PDB && m.Kind != LiveConfig {
		a.write(separator, redactManifest(m))
	} else {
		a.write(separator, redact(d.object))
	}
}

// cover records the kinds that were read. A copy of an archive keeps the time of the original.
func (a *Archive) cover(present map[snapshot.Kind]bool, taken time.Time) {
	a.about.Kinds = slices.DeleteFunc(slices.Sorted(maps.Keys(present)), func(kind snapshot.Kind) bool { return !present[kind] })
	if !taken.IsZero() {
		a.about.Taken = taken
	}
}

// write keeps the first error for Close.
func (a *Archive) write(prefix string, value any) {
	var text []byte
	if a.err == nil && value != nil {
		text, a.err = json.Marshal(value)
	}
	if a.err == nil {
		_, a.err = fmt.Fprintf(a.out, "%s%s", prefix, text)
	}
}

// Close ends the list, and returns the first error in writing it.
func (a *Archive) Close() error {
	a.write("\n],\"belay\":", a.about)
	a.write("}\n", nil)
	if a.err != nil {
		return a.err
	}
	return a.out.Flush()
}
