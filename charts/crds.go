// Package charts gives the binary the CRDs that the Helm chart installs, so that files are checked against the same schemas.
package charts

import "embed"

// CRDs holds belay/crds/*.yaml.
//
//go:embed belay/crds/*.yaml
var CRDs embed.FS
