// Package enginetest runs whole transactions in the drivers' tests.
package enginetest

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// Patient is a time-out that a loaded machine does not reach.
const Patient = time.Minute

// JournalFunc is a journal that calls a function.
type JournalFunc func(txn.Record) error

// Save calls the function.
func (f JournalFunc) Save(_ context.Context, record txn.Record) error { return f(record) }

// Rig is an engine with its targets. A test may change either.
type Rig struct {
	liveconfig.Engine
	liveconfig.Request
	T testing.TB
}

// New returns a rig whose journal keeps nothing.
func New(t testing.TB, driver liveconfig.Driver, addresses ...string) *Rig {
	r := &Rig{T: t, Engine: liveconfig.Engine{
		Driver: driver, Locator: liveconfig.ByName{}, Journal: JournalFunc(func(txn.Record) error { return nil }),
		Limits: txn.Limits{Transaction: time.Hour, Rollback: Patient, Settle: 10 * time.Millisecond},
	}}
	for _, address := range addresses {
		r.Targets = append(r.Targets, txn.Target{Name: address})
	}
	return r
}

// Check parses and validates KEY=VALUE settings.
func (r *Rig) Check(settings ...string) txn.Record {
	written := liveconfig.Settings{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		written[key] = value
	}
	var err error
	if r.Settings, err = liveconfig.Parse(r.Driver, written); err != nil {
		return txn.Record{Phase: txn.Rejected, Cause: err.Error()}
	}
	return r.Validate(r.T.Context(), r.Request)
}

// Run is Check, then Apply. It leaves out the soaks, since test servers show harm at once.
func (r *Rig) Run(settings ...string) txn.Record {
	r.T.Helper()
	record := r.Check(settings...)
	if record.Phase != txn.Validated {
		return record
	}
	for i := range record.Steps {
		record.Steps[i].Soak = 0
	}
	record, err := r.Apply(r.T.Context(), record)
	if err != nil {
		r.T.Fatal(err)
	}
	return record
}

// Expect fails the test unless the record is in the phase, with each text in its cause.
func (r *Rig) Expect(record txn.Record, phase txn.Phase, texts ...string) {
	r.T.Helper()
	if record.Phase != phase {
		r.T.Fatalf("it ended %s (%s; %s), want %s", record.Phase, record.Cause, record.Problems(), phase)
	}
	for _, text := range texts {
		if !strings.Contains(record.Cause, text) {
			r.T.Errorf("the cause %q lacks %q", record.Cause, text)
		}
	}
}

// Certificate returns a self-signed certificate for a name and its key, as PEM. It serves as CA, server and client.
func Certificate(t testing.TB, name string) (cert, key []byte) {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), DNSNames: []string{name}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	template.Subject.CommonName = name
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, &private.PublicKey, private)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(certErr, keyErr); err != nil {
		t.Fatal(err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
}
