package report

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const hostile = `</title></style>"'><script>document.body.id="ran"</script><img src=/leak onerror=document.body.id="ran">{{.}}`

// view is what testdata/measure.html finds in a page.
type view struct {
	Page, Scheme string
	Width        int
	// Overflow is how far the page scrolls sideways, and Contrast the lowest ratio of any text to its background.
	Overflow, Height int
	Dark             bool
	Contrast         float64
	Faintest         string
	// Bars counts the nodes that are drawn with a size, and Foreign the elements that could run or load something.
	Bars, Foreign int
	Text          string
}

func TestInChromium(t *testing.T) {
	t.Parallel()
	prices := examplePrices(t)
	names := inputOf(t, "-", madeUpCluster(9, hostile+strings.Repeat("w", 200)+"\u202e"), prices)
	names.Title, names.Notes = hostile, []string{hostile}
	inputs := map[string]Input{"example": inputOf(t, exampleCluster, "", prices), "large": inputOf(t, "-", madeUpCluster(1000, ""), prices), "names": names}
	pages := map[string][]byte{}
	for name, in := range inputs {
		pages[name] = html(t, in)
	}
	// Without its Content-Security-Policy, escaping alone has to keep the names harmless.
	pages["names"] = regexp.MustCompile(`<meta http-equiv.*`).ReplaceAll(pages["names"], nil)

	views := measure(t, pages)
	if len(views) != 3*len(pages) {
		t.Fatalf("the browser measured %d views", len(views))
	}
	for _, v := range views {
		before, after := machines(inputs[v.Page])
		for fault, found := range map[string]bool{
			"does not follow the colour scheme": v.Dark != (v.Scheme == "dark"),
			"scrolls sideways":                  v.Overflow > 0,
			"has text below WCAG AA contrast":   v.Contrast < 4.5,
			"does not draw every node":          v.Bars != len(before)+len(after),
			"holds markup from a name":          v.Foreign > 0,
			"does not show names as they are":   v.Page == "names" && (!strings.Contains(v.Text, hostile) || !strings.Contains(v.Text, `w\u202e`)),
			"is more than six screens long":     v.Width > 1000 && v.Page == "large" && v.Height > 6*900,
		} {
			if found {
				v.Text = ""
				t.Errorf("the page %s: %+v", fault, v)
			}
		}
	}
}

// measure shows the pages to Chromium, and fails the test if they make it load anything.
func measure(t *testing.T, pages map[string][]byte) []view {
	harness, err := os.ReadFile("testdata/measure.html")
	check(t, err)
	results := make(chan []byte, 1)
	var mu sync.Mutex
	var strays []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch name := strings.TrimPrefix(r.URL.Path, "/"); {
		case name == "":
			_, _ = w.Write(harness)
		case name == "results":
			body, _ := io.ReadAll(r.Body)
			results <- body
		case pages[name] != nil:
			_, _ = w.Write(pages[name])
		default:
			mu.Lock()
			defer mu.Unlock()
			strays = append(strays, name)
		}
	}))
	defer server.Close()

	body := browse(t, server.URL, results)
	var views []view
	if err := json.Unmarshal(body, &views); err != nil {
		t.Fatalf("%v: %.500s", err, body)
	}
	mu.Lock()
	defer mu.Unlock()
	if len(strays) > 0 {
		t.Errorf("the pages loaded %q", slices.Compact(strays))
	}
	return views
}

// browse keeps Chromium on the page until there is a result.
func browse(t *testing.T, url string, results <-chan []byte) []byte {
	// Chromium's helpers may still write here as they end, which would fail the clean-up of t.TempDir.
	profile, err := os.MkdirTemp("", "belay-chromium")
	check(t, err)
	defer os.RemoveAll(profile)
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + profile, url,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	var output bytes.Buffer
	chromium := exec.CommandContext(ctx, "chromium", args...)
	chromium.Stderr, chromium.WaitDelay = &output, 10*time.Second
	chromium.Cancel = func() error { return chromium.Process.Signal(os.Interrupt) }
	check(t, chromium.Start())
	ended := make(chan error, 1)
	go func() { ended <- chromium.Wait() }()
	select {
	case body := <-results:
		cancel()
		<-ended
		return body
	case err := <-ended:
		t.Fatalf("Chromium ended without a result: %v\n%s", err, &output)
		return nil
	}
}
