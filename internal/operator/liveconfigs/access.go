package liveconfigs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/liveconfig"
	"github.com/belay-sh/belay/internal/liveconfig/txn"
)

// errNoAnswer marks a failure to read a Secret that may pass by itself.
var errNoAnswer = errors.New("the API server did not give the Secret")

// newEngine is the only way to a Secret or a Pod, so it is where the namespace is checked.
func (p *pass) newEngine(ctx context.Context) (liveconfig.Engine, error) {
	if !slices.Contains(p.options.Namespaces, p.config.Namespace) {
		return liveconfig.Engine{}, fmt.Errorf("LiveConfig is not enabled in namespace %s: add it to the chart's liveConfig.namespaces", p.config.Namespace)
	}
	timeouts := p.config.Spec.Timeouts
	access := liveconfig.Access{Timeout: durationOr(timeouts.Pod, liveconfig.DefaultTargetTimeout)}
	if err := p.addCredentials(ctx, &access); err != nil {
		return liveconfig.Engine{}, fmt.Errorf("spec.credentials: %w", err)
	}
	if err := p.addTLS(ctx, &access); err != nil {
		return liveconfig.Engine{}, fmt.Errorf("spec.tls: %w", err)
	}
	return liveconfig.Engine{
		Driver: p.kind.New(access), Locator: p, Journal: p,
		Limits: txn.Limits{
			Transaction: durationOr(timeouts.Transaction, liveconfig.DefaultTransactionTimeout),
			Rollback:    durationOr(timeouts.Rollback, liveconfig.DefaultRollbackTimeout),
			Settle:      durationOr(timeouts.Settle, liveconfig.DefaultSettle),
		},
	}, nil
}

func durationOr(given *metav1.Duration, fallback time.Duration) time.Duration {
	if given == nil {
		return fallback
	}
	return given.Duration
}

func (p *pass) addCredentials(ctx context.Context, access *liveconfig.Access) error {
	ref := p.config.Spec.Credentials
	if ref == nil {
		return nil
	}
	data, err := p.secret(ctx, ref.SecretName)
	if err != nil {
		return err
	}
	usernameKey, passwordKey := cmp.Or(ref.UsernameKey, "username"), cmp.Or(ref.PasswordKey, "password")
	needed := []string{passwordKey}
	if ref.UsernameKey != "" || p.kind.NeedsUsername {
		needed = append(needed, usernameKey)
	}
	for _, key := range needed {
		if len(data[key]) == 0 {
			return fmt.Errorf("the Secret %s has no key %s", ref.SecretName, key)
		}
	}
	access.Username, access.Password = string(data[usernameKey]), string(data[passwordKey])
	return nil
}

func (p *pass) addTLS(ctx context.Context, access *liveconfig.Access) (err error) {
	ref := p.config.Spec.TLS
	if ref == nil {
		return nil
	}
	var data map[string][]byte
	if ref.SecretName != "" {
		if data, err = p.secret(ctx, ref.SecretName); err != nil {
			return err
		}
		if len(data["ca.crt"])+len(data[corev1.TLSCertKey]) == 0 {
			return fmt.Errorf("the Secret %s has neither ca.crt nor tls.crt", ref.SecretName)
		}
	}
	access.TLS, err = liveconfig.TLSConfig(data["ca.crt"], data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey], ref.ServerName)
	return err
}

// secret answers alike for a missing Secret and an unlabelled one, so that a LiveConfig cannot be used to find out which exist.
func (p *pass) secret(ctx context.Context, name string) (map[string][]byte, error) {
	var secret corev1.Secret
	err := p.env.Client.Get(ctx, client.ObjectKey{Namespace: p.config.Namespace, Name: name}, &secret)
	if apierrors.IsNotFound(err) || err == nil && secret.Labels[v1alpha1.LiveConfigSecretLabel] != "true" {
		return nil, fmt.Errorf("there is no Secret %s with the label %s=true in this namespace", name, v1alpha1.LiveConfigSecretLabel)
	}
	if err != nil && !apierrors.IsForbidden(err) {
		err = fmt.Errorf("%w: %w", errNoAnswer, err)
	}
	// A Secret made from a file usually ends in a line break, and may begin with a byte order mark.
	for key, value := range secret.Data {
		secret.Data[key] = bytes.TrimRight(bytes.TrimPrefix(value, []byte("\ufeff")), "\r\n")
	}
	return secret.Data, err
}
