package aerospike_test

import (
	"crypto/tls"
	"encoding/hex"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/aerospike"
	"github.com/belay-sh/belay/internal/liveconfig/aerospike/standin"
	"github.com/belay-sh/belay/internal/liveconfig/enginetest"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

func (r *rig) access(access liveconfig.Access) {
	access.Timeout = enginetest.Patient
	r.Driver = aerospike.New(access)
}

func TestLogin(t *testing.T) {
	r := newRig(t, standin.Options{Users: map[string]string{"admin": "pässword"}})
	r.Expect(r.Run("service.ticker-interval=11"), txn.Rejected, "ran no command: ERROR:80")
	r.access(liveconfig.Access{Username: "admin", Password: "wrong"})
	r.Expect(r.Run("service.ticker-interval=11"), txn.Rejected, `refused the login of "admin" with code 65`)
	r.Targets, r.Repair = r.Targets[:1], true // the stand-in pays for bcrypt at each login
	r.access(liveconfig.Access{Username: "admin", Password: "pässword"})
	r.Expect(r.Run("service.ticker-interval=11"), txn.Committed)
}

func TestCommunityEditionNeedsNoLoginAndMindsNone(t *testing.T) {
	r := community(t)
	r.access(liveconfig.Access{Username: "admin", Password: "admin"})
	r.Expect(r.Run("service.ticker-interval=11"), txn.Committed)
}

func TestTLS(t *testing.T) {
	cert, key := enginetest.Certificate(t, "lab")
	server, err := liveconfig.TLSConfig(cert, cert, key, "")
	if err != nil {
		t.Fatal(err)
	}
	server.ClientCAs, server.ClientAuth = server.RootCAs, tls.RequireAndVerifyClientCert
	r := newRig(t, standin.Options{TLS: server})
	for name, phase := range map[string]txn.Phase{"lab": txn.Committed, "other": txn.Rejected} {
		client, _ := liveconfig.TLSConfig(cert, cert, key, name)
		r.access(liveconfig.Access{TLS: client})
		r.Expect(r.Run("service.ticker-interval=11"), phase)
	}
}

// script is a server that reads a request of the given size, sends its reply and says no more.
func script(t *testing.T, size int, reply string) (address string, request <-chan string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	received := make(chan string, 1)
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer func() { _ = conn.Close() }()
		data := make([]byte, size)
		_, _ = io.ReadFull(conn, data)
		received <- hex.EncodeToString(data)
		_, _ = io.WriteString(conn, reply)
		_, _ = io.Copy(io.Discard, conn)
	}()
	return listener.Addr().String(), received
}

func TestAWriteIsFramedAsRecorded(t *testing.T) {
	const command = "set-config:context=service;ticker-interval=10"
	for name, test := range map[string]struct{ reply, problem string }{
		"frame-hex":         {"\x02\x01\x00\x00\x00\x00\x00\x31" + command + "\tok\n", ""},
		"whole-frame error": {"\x02\x01\x00\x00\x00\x00\x00\x10ERROR:9:timeout\n", "ran no command: ERROR:9:timeout"},
		"another protocol":  {"-ERR unknown command\r\n", "not Aerospike's"},
		"endless reply":     {"\x02\x01\xff\xff\xff\xff\xff\xff", "not Aerospike's"},
	} {
		address, request := script(t, 8+len(command)+1, test.reply)
		conn, err := aerospike.New(liveconfig.Access{Timeout: enginetest.Patient}).Connect(t.Context(), address)
		if err != nil {
			t.Fatal(err)
		}
		err = conn.Write(t.Context(), txn.Write{Key: "service.ticker-interval", Value: "10"})
		if (err == nil) != (test.problem == "") || err != nil && !strings.Contains(err.Error(), test.problem) {
			t.Errorf("%s: got %v, want %q", name, err, test.problem)
		}
		if got, want := <-request, "020100000000002e"+hex.EncodeToString([]byte(command+"\n")); got != want {
			t.Errorf("%s: sent %s, want %s", name, got, want)
		}
		_ = conn.Close()
	}
}

func TestASilentTLSHandshakeTimesOut(t *testing.T) {
	address, _ := script(t, 0, "")
	config, _ := liveconfig.TLSConfig(nil, nil, nil, "lab")
	if _, err := aerospike.New(liveconfig.Access{TLS: config, Timeout: 50 * time.Millisecond}).Connect(t.Context(), address); err == nil {
		t.Error("it connected")
	}
}
