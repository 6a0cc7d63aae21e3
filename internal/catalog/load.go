package catalog

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxSize is the largest catalog that is read, in bytes. Karpenter's metrics carry a series for every Pod too.
	MaxSize      = 256 << 20
	fetchTimeout = 30 * time.Second
)

var errTooLarge = fmt.Errorf("it is larger than %d MiB; of Karpenter's metrics, keep the lines that start with %s", MaxSize>>20, metricPrefix)

// IsURL reports whether Load would fetch the location rather than open it.
func IsURL(location string) bool {
	scheme, _, found := strings.Cut(location, "://")
	return found && (strings.EqualFold(scheme, "http") || strings.EqualFold(scheme, "https"))
}

// Describe returns the location without the parts of a URL that may be secret.
func Describe(location string) string {
	if !IsURL(location) {
		return location
	}
	parsed, err := url.Parse(location)
	if err != nil {
		return "URL"
	}
	return (&url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path}).String()
}

// Load reads a catalog from a file or from an http or https URL.
func Load(ctx context.Context, location string) (*Catalog, error) {
	read := readFile
	if IsURL(location) {
		read = func(location string) ([]byte, error) { return fetch(ctx, location) }
	}
	data, err := read(location)
	if err != nil {
		return nil, fmt.Errorf("catalog %s: %w", Describe(location), withoutLocation(err))
	}
	return Parse(Describe(location), data)
}

func withoutLocation(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err
	}
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > MaxSize {
		return nil, errTooLarge
	}
	return readBounded(file)
}

func fetch(ctx context.Context, location string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location, http.NoBody)
	if err != nil {
		return nil, err
	}
	// Behind a Service only Karpenter's leader has prices, and a kept connection would stay with another replica.
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %s", response.Status)
	}
	return readBounded(response.Body)
}

func readBounded(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if len(data) > MaxSize {
		return nil, errTooLarge
	}
	return data, err
}

// Parse reads a CSV file, KWOK's instance types or Karpenter's metrics, and tells them apart by their content.
// The name is used in errors.
func Parse(name string, data []byte) (*Catalog, error) {
	catalog, err := parse(data)
	if err == nil && !slices.ContainsFunc(catalog.Types, func(t *InstanceType) bool { return len(t.Offerings) > 0 }) {
		err = errors.New("no instance type in it has a price")
	}
	if err != nil {
		return nil, fmt.Errorf("catalog %s: %w", name, err)
	}
	return catalog, nil
}

func parse(data []byte) (*Catalog, error) {
	text, err := textOf(data)
	if err != nil {
		return nil, err
	}
	switch start := bytes.TrimSpace(text); {
	case len(start) == 0:
		return nil, errors.New("it is empty")
	case start[0] == '[' || start[0] == '{':
		return parseKWOK(text)
	case isMetrics(text):
		return parseMetrics(text)
	default:
		return parseCSV(text)
	}
}

// textOf undoes what editors and spreadsheets do to a file, and returns UTF-8 with Unix line ends.
func textOf(data []byte) ([]byte, error) {
	if bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		unzipped, err := gzip.NewReader(bytes.NewReader(data))
		if err == nil {
			data, err = readBounded(unzipped)
		}
		if err != nil {
			return nil, fmt.Errorf("decompressing: %w", err)
		}
	}
	if bytes.HasPrefix(data, []byte("PK\x03\x04")) {
		return nil, errors.New("it is a workbook or a zip archive; save the sheet as CSV")
	}
	decoder := transform.Transformer(transform.Nop)
	if !utf8.Valid(data) {
		decoder = charmap.Windows1252.NewDecoder()
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(decoder), data)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it is not text; save it as UTF-8")
	}
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	return text, nil
}
