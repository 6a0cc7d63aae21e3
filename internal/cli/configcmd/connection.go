package configcmd

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/belay-sh/belay/internal/cli/command"
	"github.com/belay-sh/belay/internal/cli/term"
	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/drivers"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// passwordVariable keeps a password out of the list of processes.
const passwordVariable = "BELAY_PASSWORD"

// maxCredentialBytes is room for a large bundle of CAs.
const maxCredentialBytes = 1 << 20

// connection is how to reach the targets. It is stored in the journal, so it holds paths and never secrets.
type connection struct {
	Username     string `json:"username,omitempty"`
	PasswordFile string `json:"passwordFile,omitempty"`
	// PasswordFromEnvironment lets a resume notice that the variable is no longer set.
	PasswordFromEnvironment bool `json:"passwordFromEnvironment,omitempty"`

	TLS           bool   `json:"tls,omitempty"`
	CAFile        string `json:"caFile,omitempty"`
	CertFile      string `json:"certFile,omitempty"`
	KeyFile       string `json:"keyFile,omitempty"`
	TLSServerName string `json:"tlsServerName,omitempty"`

	TargetTimeout   time.Duration `json:"targetTimeoutNanoseconds"`
	Timeout         time.Duration `json:"timeoutNanoseconds"`
	RollbackTimeout time.Duration `json:"rollbackTimeoutNanoseconds"`
	Settle          time.Duration `json:"settleNanoseconds"`
}

func defaultConnection() connection {
	return connection{
		TargetTimeout: liveconfig.DefaultTargetTimeout, Timeout: liveconfig.DefaultTransactionTimeout,
		RollbackTimeout: liveconfig.DefaultRollbackTimeout, Settle: liveconfig.DefaultSettle,
	}
}

// flags returns flags that set c, with its present values as their defaults.
func (c *connection) flags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("connection", pflag.ContinueOnError)
	flags.StringVar(&c.Username, "username", c.Username, "user to log in as")
	flags.StringVar(&c.PasswordFile, "password-file", c.PasswordFile, "file whose first line is the password (default: $"+passwordVariable+")")
	flags.BoolVar(&c.TLS, "tls", c.TLS, "use TLS; any other --tls flag implies it")
	flags.StringVar(&c.CAFile, "tls-ca", c.CAFile, "PEM file with the CAs to trust (default: the system's)")
	flags.StringVar(&c.CertFile, "tls-cert", c.CertFile, "PEM file with a client certificate")
	flags.StringVar(&c.KeyFile, "tls-key", c.KeyFile, "PEM file with the client certificate's key")
	flags.StringVar(&c.TLSServerName, "tls-server-name", c.TLSServerName, "name in the servers' certificates (default: each target's host)")
	flags.DurationVar(&c.TargetTimeout, "target-timeout", c.TargetTimeout, "time for one target to answer one request")
	flags.DurationVar(&c.Timeout, "timeout", c.Timeout, "time for the apply, after which it is rolled back")
	flags.DurationVar(&c.RollbackTimeout, "rollback-timeout", c.RollbackTimeout, "time to keep trying a rollback before giving up as degraded")
	flags.DurationVar(&c.Settle, "settle", c.Settle, "time for a late write to show before a rollback is read back")
	return flags
}

// override takes over the flags that the user gave.
func (c *connection) override(given *pflag.FlagSet) error {
	var err error
	own := c.flags()
	given.Visit(func(flag *pflag.Flag) {
		if own.Lookup(flag.Name) != nil {
			err = errors.Join(err, own.Set(flag.Name, flag.Value.String()))
		}
	})
	return err
}

// engine also makes c's paths absolute, so that a resume finds them from any directory.
func (c *connection) engine(app *command.App, kind drivers.Kind, journal liveconfig.Journal) (liveconfig.Engine, error) {
	if min(c.TargetTimeout, c.Timeout, c.RollbackTimeout, c.Settle) <= 0 {
		return liveconfig.Engine{}, errors.New("--target-timeout, --timeout, --rollback-timeout and --settle must be above zero")
	}
	access, err := c.access()
	if err == nil {
		err = c.checkLogin(kind, access)
	}
	if err == nil && access.Password != strings.TrimSpace(access.Password) {
		term.New(app.Err).Linef("Note: the password begins or ends with white space, which is sent as part of it.")
	}
	return liveconfig.Engine{
		Driver: kind.New(access), Locator: liveconfig.ByName{}, Journal: journal,
		Limits: txn.Limits{Transaction: c.Timeout, Rollback: c.RollbackTimeout, Settle: c.Settle},
	}, err
}

// checkLogin refuses half a login, which a driver would take for none, and records where the password came from.
func (c *connection) checkLogin(kind drivers.Kind, access liveconfig.Access) error {
	const sources = "set $" + passwordVariable + ", or give --password-file"
	switch {
	case access.Password == "" && c.PasswordFile != "":
		return fmt.Errorf("--password-file: the first line of %s is empty", c.PasswordFile)
	case access.Password == "" && c.PasswordFromEnvironment:
		return errors.New("the transaction was begun with a password, which the journal does not hold: " + sources)
	case access.Password == "" && c.Username != "":
		return errors.New("--username needs a password: " + sources)
	case access.Password != "" && c.Username == "" && kind.NeedsUsername:
		return errors.New("this driver takes a password only with --username: give one, or unset $" + passwordVariable + " and leave out --password-file")
	}
	c.PasswordFromEnvironment = access.Password != "" && c.PasswordFile == ""
	return nil
}

func (c *connection) access() (liveconfig.Access, error) {
	access := liveconfig.Access{Username: c.Username, Password: os.Getenv(passwordVariable), Timeout: c.TargetTimeout}
	var password, ca, cert, key []byte
	if err := errors.Join(
		readCredential("--password-file", &c.PasswordFile, &password), readCredential("--tls-ca", &c.CAFile, &ca),
		readCredential("--tls-cert", &c.CertFile, &cert), readCredential("--tls-key", &c.KeyFile, &key),
	); err != nil {
		return access, err
	}
	if c.PasswordFile != "" {
		line, _, _ := strings.Cut(string(password), "\n")
		access.Password = strings.TrimSuffix(line, "\r")
	}
	if !c.TLS && c.CAFile+c.CertFile+c.KeyFile+c.TLSServerName == "" {
		return access, nil
	}
	var err error
	switch access.TLS, err = liveconfig.TLSConfig(ca, cert, key, c.TLSServerName); {
	case errors.Is(err, liveconfig.ErrNoCA):
		return access, fmt.Errorf("--tls-ca %s: %w", c.CAFile, err)
	case err != nil:
		return access, fmt.Errorf("--tls-cert %q, --tls-key %q: %w", c.CertFile, c.KeyFile, err)
	}
	return access, nil
}

func readCredential(flag string, path *string, into *[]byte) (err error) {
	if *path == "" {
		return nil
	}
	if *into, err = readText(*path, maxCredentialBytes); err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	if len(*into) == 0 {
		return fmt.Errorf("%s: %s is empty", flag, *path)
	}
	*path, err = filepath.Abs(*path)
	return err
}

// readText reads a file of at most limit bytes, which may have been saved with a byte order mark or as UTF-16.
func readText(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), limit+1))
	if err == nil && int64(len(text)) > limit {
		err = fmt.Errorf("%s is larger than %d MiB", path, limit>>20)
	}
	return text, err
}
