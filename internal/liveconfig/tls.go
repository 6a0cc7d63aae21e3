package liveconfig

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
)

// ErrNoCA is TLSConfig's answer to a CA that it cannot read.
var ErrNoCA = errors.New("the CA holds no PEM certificate")

// TLSConfig builds a client's TLS settings from PEM data. Without a CA the system's
// roots are trusted; without a server name, certificates must name the host dialled.
func TLSConfig(ca, cert, key []byte, serverName string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: serverName}
	if len(ca) > 0 {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(ca) {
			return nil, ErrNoCA
		}
	}
	if len(cert) > 0 || len(key) > 0 {
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("the client certificate and key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
