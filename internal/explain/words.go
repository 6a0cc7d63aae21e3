package explain

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/belay-sh/belay/internal/snapshot"
)

// When writes a time, in UTC as Karpenter's schedules are, and how far it is from now.
func When(t, now time.Time) string {
	relative, gap := "in %s", t.Sub(now)
	if gap < 0 {
		relative, gap = "%s ago", now.Sub(t)
	}
	var rough string
	switch {
	case gap < 2*time.Minute:
		rough = fmt.Sprintf("%.0f s", gap.Seconds())
	case gap < 2*time.Hour:
		rough = fmt.Sprintf("%.0f min", gap.Minutes())
	case gap < 48*time.Hour:
		rough = fmt.Sprintf("%.0f h", gap.Hours())
	default:
		rough = fmt.Sprintf("%.0f days", gap.Hours()/24)
	}
	return t.UTC().Format("Mon 2006-01-02 15:04 MST") + " (" + fmt.Sprintf(relative, rough) + ")"
}

func (e *Explainer) when(t time.Time) string { return When(t, e.now) }

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func money(perHour float64) string { return fmt.Sprintf("$%.4f/h", perHour) }

func amount(r snapshot.Resources) string {
	return fmt.Sprintf("%v CPU and %.1f GiB in %s", float64(r.MilliCPU)/1000, float64(r.Memory)/(1<<30), count(int(r.Pods), "Pod"))
}

func keys(pods []*snapshot.Pod) []string {
	names := make([]string, len(pods))
	for i, pod := range pods {
		names[i] = pod.Key()
	}
	return names
}

// list joins the first few of at least one name.
func list(names []string) string {
	const most = 4
	switch last := len(names) - 1; {
	case last == 0:
		return names[0]
	case last < most:
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
}

func sentence(clause string) string {
	if clause == "" {
		return ""
	}
	first, size := utf8.DecodeRuneInString(clause)
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(clause[size:], ".") + "."
}

var plainWord = regexp.MustCompile(`^[\w./=:-]+$`)

// shell writes a command so that it can be pasted, whatever the names in it hold.
func shell(words ...string) string {
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
